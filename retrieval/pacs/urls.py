from django.urls import path

from retrieval.pacs import api, views

urlpatterns = [
    path("pacs/", views.sources, name="pacs"),
]

api_urlpatterns = [
    path("pacs/sources/", api.Sources.as_view(), name="api-pacs-sources"),
    path("pacs/arrivals/", api.Arrivals.as_view(), name="api-pacs-arrivals"),
    path("pacs/imports/", api.Searches.as_view(), name="api-pacs-imports"),
]
