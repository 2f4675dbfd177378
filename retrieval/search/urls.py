from django.urls import path

from retrieval.search import api, views

urlpatterns = [
    path("", views.start, name="query"),
    path("queries/<int:pk>/", views.result, name="query-result"),
    path("queries/<int:pk>/picture.jpg", views.picture, name="query-picture"),
    path("queries/samples/<slug:region>.png", views.sample, name="query-sample"),
]

api_urlpatterns = [
    path("queries/", api.Queries.as_view(), name="api-queries"),
    path("queries/<int:pk>/", api.QueryDetail.as_view(), name="api-query"),
    path("experiments/", api.Experiments.as_view(), name="api-experiments"),
]
