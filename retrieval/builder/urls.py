from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.builder import api, views

urlpatterns = [
    path("networks/", views.overview, name="networks"),
    path("networks/methods/", views.methods, name="methods"),
    path("networks/new/", views.new, name="network-new"),
    path("networks/import/", views.import_file, name="network-import"),
    path("networks/preview/", views.show_preview, name="network-preview"),
    path("networks/<int:pk>/", views.network, name="network"),
    path("networks/experiments/<slug:name>/", views.experiment, name="experiment"),
    path("networks/experiments/<slug:name>/delete/", views.delete, name="experiment-delete"),
    path("networks/experiments/<slug:name>/publish/", views.publish, name="experiment-publish"),
    path(
        "networks/experiments/<slug:name>/default/", views.make_default, name="experiment-default"
    ),
]

_router = SimpleRouter()
_router.register("methods", api.MethodViewSet, "api-method")
_router.register("feature-types", api.FeatureTypeViewSet, "api-feature-type")
_router.register("networks", api.NetworkViewSet, "api-network")
_router.register("experiments", api.ExperimentViewSet, "api-experiment")
api_urlpatterns = _router.urls
