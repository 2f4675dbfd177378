from django.urls import include, path
from rest_framework.routers import SimpleRouter

from retrieval.optimisation import api, views
from retrieval.optimisation.models import Optimisation, Reproduction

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
urlpatterns = [
    path("evaluation/optimisation/", include(_searches)),
    path("evaluation/papers/", include(_papers)),
]

_router = SimpleRouter()
_router.register("optimisations", api.OptimisationViewSet, "api-optimisation")
_router.register("papers", api.ReproductionViewSet, "api-reproduction")
api_urlpatterns = _router.urls
