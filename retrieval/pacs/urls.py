from django.urls import path, re_path

from retrieval.pacs import api, views

urlpatterns = [
    path("pacs/", views.sources, name="pacs"),
    path("pacs/test/", views.connection_test, name="pacs-test"),
    re_path(r"^open/?$", views.open_link, name="open"),
]

api_urlpatterns = [
    path("pacs/sources/", api.Sources.as_view(), name="api-pacs-sources"),
    path("pacs/arrivals/", api.Arrivals.as_view(), name="api-pacs-arrivals"),
    path("pacs/imports/", api.Searches.as_view(), name="api-pacs-imports"),
    path("pacs/tests/", api.ConnectionTests.as_view(), name="api-pacs-tests"),
    path("open/", api.Open.as_view(), name="api-open"),
]
