from django.urls import path

from retrieval.provenance import api, views
from retrieval.provenance.of_images import feature_sheet, image_sheet
from retrieval.provenance.of_queries import query_sheet
from retrieval.provenance.of_sets import fit_sheet, matrix_sheet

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
    path("features/", views.start, name="feature-browser"),
    *(path(route, views.sheet, {"make": make}, name) for route, name, make, _ in _KINDS),
    path("features/images/<int:pk>/<slug:key>.npy", views.image_file, name="feature-file"),
    path("features/fits/<int:pk>.npy", views.fit_file, name="feature-fit-file"),
    path("features/query.npy", views.query_file, name="feature-query-file"),
    path("features/pictures/<slug:key>", views.picture, name="feature-picture"),
    path("features/runs/<int:pk>/", views.run, name="feature-run"),
]

api_urlpatterns = [
    *(path(route, view, name=f"api-{name}") for route, name, _, view in _KINDS),
    path("features/contexts/", api.Contexts.as_view(), name="api-contexts"),
    path("features/runs/", api.Runs.as_view(), name="api-feature-runs"),
]
