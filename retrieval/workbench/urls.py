from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.workbench import api, views
from retrieval.workbench.sheets.images import feature_sheet, image_sheet
from retrieval.workbench.sheets.queries import query_sheet
from retrieval.workbench.sheets.sets import fit_sheet, matrix_sheet

#: Each kind of feature has a page, and its entry in the API under the same path.
_KINDS = [
    ("features/<int:pk>/", "feature-by-id", feature_sheet, api.by_id),
    ("features/images/<int:pk>/", "feature-root", image_sheet, api.root),
    ("features/images/<int:pk>/<slug:key>/", "feature", image_sheet, api.of_image),
    ("features/fits/<int:pk>/", "feature-fit", fit_sheet, api.of_fit),
    ("features/matrices/<int:pk>/", "feature-matrix", matrix_sheet, api.of_matrix),
    ("features/query/", "feature-query", query_sheet, api.of_query),
]

urlpatterns = [
    path("networks/", views.network_list, name="networks"),
    path("networks/methods/", views.methods, name="methods"),
    path("networks/new/", views.new, name="network-new"),
    path("networks/import/", views.import_file, name="network-import"),
    path("networks/export/", views.export_draft, name="network-export"),
    path("networks/preview/", views.show_preview, name="network-preview"),
    path("networks/<int:pk>/", views.network, name="network"),
    path("networks/experiments/<slug:name>/", views.experiment, name="experiment"),
    path("networks/experiments/<slug:name>/delete/", views.delete, name="experiment-delete"),
    path("networks/experiments/<slug:name>/publish/", views.publish, name="experiment-publish"),
    path(
        "networks/experiments/<slug:name>/default/", views.make_default, name="experiment-default"
    ),
    path("features/", views.feature_browser, name="feature-browser"),
    *(path(route, views.sheet, {"make": make}, name) for route, name, make, _ in _KINDS),
    path("features/images/<int:pk>/<slug:key>.npy", views.image_file, name="feature-file"),
    path("features/fits/<int:pk>.npy", views.fit_file, name="feature-fit-file"),
    path("features/query.npy", views.query_file, name="feature-query-file"),
    path("features/pictures/<slug:key>", views.picture, name="feature-picture"),
    path("features/runs/<int:pk>/", views.experiment_run, name="feature-run"),
]

_router = SimpleRouter()
_router.register("methods", api.MethodViewSet, "api-method")
_router.register("feature-types", api.FeatureTypeViewSet, "api-feature-type")
_router.register("networks", api.NetworkViewSet, "api-network")
_router.register("experiments", api.ExperimentViewSet, "api-experiment")
api_urlpatterns = [
    *_router.urls,
    *(path(route, view, name=f"api-{name}") for route, name, _, view in _KINDS),
    path("features/contexts/", api.Contexts.as_view(), name="api-contexts"),
    path("features/runs/", api.Runs.as_view(), name="api-feature-runs"),
]
