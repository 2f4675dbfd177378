from django.urls import path

from retrieval.pacs import api, views

urlpatterns = [
    path("pacs/", views.sources, name="pacs"),
    path("pacs/body-parts/", views.report, name="body-parts"),
    path("pacs/body-parts.csv", views.download, name="body-parts-csv"),
]

api_urlpatterns = [
    path("pacs/sources/", api.Sources.as_view(), name="api-pacs-sources"),
    path("pacs/arrivals/", api.Arrivals.as_view(), name="api-pacs-arrivals"),
    path("pacs/imports/", api.Searches.as_view(), name="api-pacs-imports"),
    path("pacs/body-parts/", api.BodyParts.as_view(), name="api-body-parts"),
    path("pacs/body-parts/csv/", api.BodyPartsFile.as_view(), name="api-body-parts-csv"),
]
