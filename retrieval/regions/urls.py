from django.urls import path

from retrieval.regions import api, views

urlpatterns = [
    path("regions/", views.overview, name="regions"),
    path("regions/cost/", views.cost, name="region-cost"),
    path("regions/switch/", views.switch, name="region-switch"),
    path("regions/categories/<int:pk>/", views.category, name="region-category"),
    path("regions/categories/<int:pk>/change/", views.change, name="region-change"),
    path("regions/images/<int:pk>/", views.marker, name="region-marker"),
    path("regions/uploads/<int:pk>/", views.marker, {"upload": True}, name="region-upload-marker"),
]

api_urlpatterns = [
    path("regions/index/", api.RegionIndex.as_view(), name="api-region-index"),
    path("regions/prototypes/", api.Prototypes.as_view(), name="api-prototypes"),
    path("regions/prototypes/<int:pk>/", api.Prototype.as_view(), name="api-prototype"),
    path("regions/prototypes/<int:pk>/names/", api.Naming.as_view(), name="api-naming"),
    path("regions/names/<int:pk>/", api.NameDetail.as_view(), name="api-name"),
    path("regions/places/", api.Places.as_view(), name="api-places"),
]
