from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.archive import api, views

urlpatterns = [
    path("archive/<int:pk>/", views.detail, name="image"),
    path("archive/<int:pk>/hold/", views.hold, name="image-hold"),
    path("archive/<int:pk>/delete/", views.delete, name="image-delete"),
    path("archive/<int:pk>/thumbnail.jpg", views.thumbnail, name="thumbnail"),
    path("archive/<int:pk>/picture.jpg", views.picture, name="picture"),
    path("archive/<int:pk>/original", views.original, name="original"),
]

_router = SimpleRouter()
_router.register("images", api.ImageViewSet, "api-image")
api_urlpatterns = [
    path("collections/", api.CollectionList.as_view(), name="api-collections"),
    path("categories/", api.CategoryList.as_view(), name="api-categories"),
    *_router.urls,
]
