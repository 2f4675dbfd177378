from django.urls import URLPattern, URLResolver, include, path
from rest_framework.routers import SimpleRouter

from retrieval.evaluation import api, views
from retrieval.evaluation.models import FindingsRun, Optimisation, Reproduction, Run

_findings = [
    path("", views.findings_runs, name="findingsruns"),
    path("<int:pk>/", views.findings_report, name="findingsrun"),
    path("<int:pk>/images/", views.case_list, name="findingsrun-images"),
    path("<int:pk>/delete/", views.delete, {"kind": FindingsRun}, "findingsrun-delete"),
]
_searches = [
    path("", views.optimisations, name="optimisations"),
    path("<int:pk>/", views.optimisation, name="optimisation"),
    path("<int:pk>/delete/", views.delete, {"kind": Optimisation}, "optimisation-delete"),
]
_papers = [
    path("", views.reproductions, name="reproductions"),
    path("<int:pk>/", views.reproduction, name="reproduction"),
    path("<int:pk>/export/<name>", views.reproduction_file, name="reproduction-export"),
    path("<int:pk>/delete/", views.delete, {"kind": Reproduction}, "reproduction-delete"),
]
urlpatterns: list[URLPattern | URLResolver] = [
    path("evaluation/", views.run_list, name="runs"),
    path("evaluation/parameters/", views.parameters, name="run-parameters"),
    path("evaluation/compare/", views.compare, name="run-compare"),
    path("evaluation/<int:pk>/", views.report, name="run"),
    path("evaluation/<int:pk>/samples/", views.sample_list, name="run-samples"),
    path("evaluation/<int:pk>/samples/<int:image>/label/", views.correct, name="run-correct"),
    path("evaluation/<int:pk>/export/<name>", views.export, name="run-export"),
    path("evaluation/<int:pk>/delete/", views.delete, {"kind": Run}, "run-delete"),
    path("evaluation/matrices/", views.matrix_list, name="matrices"),
    path("evaluation/matrices/<int:pk>.npz", views.matrix_file, name="matrix-file"),
    path("evaluation/matrices/<int:pk>/delete/", views.matrix_delete, name="matrix-delete"),
    path("evaluation/findings/", include(_findings)),
    path("evaluation/optimisation/", include(_searches)),
    path("evaluation/papers/", include(_papers)),
]


_router = SimpleRouter()
_router.register("runs", api.RunViewSet, "api-run")
_router.register("findings-runs", api.FindingsRunViewSet, "api-findingsrun")
_router.register("matrices", api.MatrixViewSet, "api-matrix")
_router.register("optimisations", api.OptimisationViewSet, "api-optimisation")
_router.register("papers", api.ReproductionViewSet, "api-reproduction")
api_urlpatterns = [path("score/", api.Score.as_view(), name="api-score"), *_router.urls]
