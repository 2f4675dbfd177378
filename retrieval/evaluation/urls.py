from django.urls import URLPattern, URLResolver, include, path
from rest_framework.routers import SimpleRouter

from retrieval.evaluation import api, views
from retrieval.evaluation.models import Optimisation, Reproduction

urlpatterns: list[URLPattern | URLResolver] = [
    path("evaluation/", views.run_list, name="runs"),
    path("evaluation/compare/", views.compare, name="run-compare"),
    path("evaluation/<int:pk>/", views.report, name="run"),
    path("evaluation/<int:pk>/samples/", views.samples, name="run-samples"),
    path("evaluation/<int:pk>/samples/<int:image>/label/", views.correct, name="run-correct"),
    path("evaluation/<int:pk>/export/<name>", views.export, name="run-export"),
    path("evaluation/<int:pk>/delete/", views.delete, name="run-delete"),
    path("evaluation/matrices/", views.matrix_list, name="matrices"),
    path("evaluation/matrices/<int:pk>.npz", views.matrix_file, name="matrix-file"),
    path("evaluation/matrices/<int:pk>/delete/", views.matrix_delete, name="matrix-delete"),
]

_router = SimpleRouter()
_router.register("runs", api.RunViewSet, "api-run")
_router.register("matrices", api.MatrixViewSet, "api-matrix")
api_urlpatterns = [path("score/", api.Score.as_view(), name="api-score"), *_router.urls]


_searches = [
    path("", views.optimisations, name="optimisations"),
    path("<int:pk>/", views.optimisation, name="optimisation"),
    path("<int:pk>/delete/", views.delete_study, {"kind": Optimisation}, "optimisation-delete"),
]
_papers = [
    path("", views.reproductions, name="reproductions"),
    path("<int:pk>/", views.reproduction, name="reproduction"),
    path("<int:pk>/export/<name>", views.reproduction_file, name="reproduction-export"),
    path("<int:pk>/delete/", views.delete_study, {"kind": Reproduction}, "reproduction-delete"),
]
urlpatterns += [
    path("evaluation/optimisation/", include(_searches)),
    path("evaluation/papers/", include(_papers)),
]

_studies = SimpleRouter()
_studies.register("optimisations", api.OptimisationViewSet, "api-optimisation")
_studies.register("papers", api.ReproductionViewSet, "api-reproduction")
api_urlpatterns += _studies.urls
