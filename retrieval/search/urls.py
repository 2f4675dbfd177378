from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.search import api, batches, sets, tools, views
from retrieval.search.viewer import api as viewer_api
from retrieval.search.viewer import comparison
from retrieval.search.viewer import views as viewer_views

urlpatterns = [
    path("", views.start, name="query"),
    path("queries/", views.listing, name="queries"),
    path("queries/<int:pk>/", views.result, name="query-result"),
    path("queries/<int:pk>/picture.jpg", views.picture, name="query-picture"),
    path("queries/tool/", tools.panel, name="query-tool"),
    path("queries/samples/<slug:region>.png", views.sample, name="query-sample"),
    path("batch/", batches.table, name="batch"),
    path("batch/<int:pk>/", batches.row, name="batch-row"),
    path("batch/predictions.csv", batches.spreadsheet, name="batch-csv"),
    path("sets/", sets.listing, name="teaching-sets"),
    path("sets/<int:pk>/", sets.detail, name="teaching-set"),
    path("account/preferences/", views.preferences, name="preferences"),
    path("viewer/", viewer_views.viewer, name="viewer"),
    path("viewer/about/", viewer_views.about, name="viewer-about"),
    path("viewer/compare/", comparison.compare, name="viewer-compare"),
    path("viewer/compare/about/", comparison.about, name="viewer-compare-about"),
    path("timeline/", comparison.timeline_page, name="timeline"),
    path("timeline/patient/", comparison.patient, name="timeline-patient"),
    path("archive/<int:pk>/masks/", viewer_views.masks, name="image-masks"),
    path("archive/<int:pk>/pixels", viewer_views.image_pixels, name="image-pixels"),
    path("archive/<int:pk>/study/", viewer_views.study, name="study"),
    path("queries/<int:pk>/pixels", viewer_views.query_pixels, name="query-pixels"),
]

_router = SimpleRouter()
_router.register("sets", sets.TeachingSets, "api-set")
api_urlpatterns = [
    path("queries/", api.Queries.as_view(), name="api-queries"),
    path("queries/<int:pk>/", api.QueryDetail.as_view(), name="api-query"),
    path("queries/<int:pk>/feedback/", api.Feedback.as_view(), name="api-query-feedback"),
    path("queries/<int:pk>/examples/", api.Examples.as_view(), name="api-query-examples"),
    path("queries/<int:pk>/options/", api.ChangedOptions.as_view(), name="api-query-options"),
    path("queries/<int:pk>/combine/", api.Combination.as_view(), name="api-query-combine"),
    path("queries/<int:pk>/history/", api.History.as_view(), name="api-query-history"),
    path("experiments/", api.Experiments.as_view(), name="api-experiments"),
    path("why/", viewer_api.Why.as_view(), name="api-why"),
    path("timeline/", comparison.PatientTimeline.as_view(), name="api-timeline"),
    path("timeline/pair/", comparison.FilmPair.as_view(), name="api-timeline-pair"),
    path("timeline/patient/", comparison.StatedPatient.as_view(), name="api-timeline-patient"),
    path("images/<int:pk>/masks/", viewer_api.Masks.as_view(), name="api-masks"),
    *_router.urls,
]
