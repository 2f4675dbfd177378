from django.urls import path

from retrieval.viewer import api, views

urlpatterns = [
    path("viewer/", views.viewer, name="viewer"),
    path("viewer/about/", views.about, name="viewer-about"),
    path("archive/<int:pk>/masks/", views.masks, name="image-masks"),
    path("archive/<int:pk>/pixels", views.image_pixels, name="image-pixels"),
    path("archive/<int:pk>/study/", views.study, name="study"),
    path("queries/<int:pk>/pixels", views.query_pixels, name="query-pixels"),
]

api_urlpatterns = [
    path("why/", api.Why.as_view(), name="api-why"),
    path("images/<int:pk>/masks/", api.Masks.as_view(), name="api-masks"),
]
