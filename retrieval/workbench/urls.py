from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.workbench.api import builder as builder_api
from retrieval.workbench.api import features as feature_api
from retrieval.workbench.sheets.images import feature_sheet, image_sheet
from retrieval.workbench.sheets.queries import query_sheet
from retrieval.workbench.sheets.sets import fit_sheet, matrix_sheet
from retrieval.workbench.views import builder as builder_views
from retrieval.workbench.views import features as feature_views

urlpatterns = [
    path("networks/", builder_views.overview, name="networks"),
    path("networks/methods/", builder_views.methods, name="methods"),
    path("networks/new/", builder_views.new, name="network-new"),
    path("networks/import/", builder_views.import_file, name="network-import"),
    path("networks/preview/", builder_views.show_preview, name="network-preview"),
    path("networks/<int:pk>/", builder_views.network, name="network"),
    path("networks/experiments/<slug:name>/", builder_views.experiment, name="experiment"),
    path(
        "networks/experiments/<slug:name>/delete/", builder_views.delete, name="experiment-delete"
    ),
    path(
        "networks/experiments/<slug:name>/publish/",
        builder_views.publish,
        name="experiment-publish",
    ),
    path(
        "networks/experiments/<slug:name>/default/",
        builder_views.make_default,
        name="experiment-default",
    ),
]

_router = SimpleRouter()
_router.register("methods", builder_api.MethodViewSet, "api-method")
_router.register("feature-types", builder_api.FeatureTypeViewSet, "api-feature-type")
_router.register("networks", builder_api.NetworkViewSet, "api-network")
_router.register("experiments", builder_api.ExperimentViewSet, "api-experiment")
api_urlpatterns = _router.urls


#: Each kind of feature has a page, and its entry in the API under the same path.
_KINDS = [
    ("features/<int:pk>/", "feature-by-id", feature_sheet, feature_api.by_id),
    ("features/images/<int:pk>/", "feature-root", image_sheet, feature_api.root),
    ("features/images/<int:pk>/<slug:key>/", "feature", image_sheet, feature_api.of_image),
    ("features/fits/<int:pk>/", "feature-fit", fit_sheet, feature_api.of_fit),
    ("features/matrices/<int:pk>/", "feature-matrix", matrix_sheet, feature_api.of_matrix),
    ("features/query/", "feature-query", query_sheet, feature_api.of_query),
]

urlpatterns += [
    path("features/", feature_views.start, name="feature-browser"),
    *(path(route, feature_views.sheet, {"make": make}, name) for route, name, make, _ in _KINDS),
    path("features/images/<int:pk>/<slug:key>.npy", feature_views.image_file, name="feature-file"),
    path("features/fits/<int:pk>.npy", feature_views.fit_file, name="feature-fit-file"),
    path("features/query.npy", feature_views.query_file, name="feature-query-file"),
    path("features/pictures/<slug:key>", feature_views.picture, name="feature-picture"),
    path("features/runs/<int:pk>/", feature_views.run, name="feature-run"),
]

api_urlpatterns += [
    *(path(route, view, name=f"api-{name}") for route, name, _, view in _KINDS),
    path("features/contexts/", feature_api.Contexts.as_view(), name="api-contexts"),
    path("features/runs/", feature_api.Runs.as_view(), name="api-feature-runs"),
]
