from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.cases.cohorts import api, views

urlpatterns = [
    path("cohorts/", views.listing, name="cohorts"),
    path("cohorts/new/", views.new, name="cohort-new"),
    path("cohorts/<int:pk>.zip", views.download, name="cohort-file"),
    path("cohorts/<int:pk>/delete/", views.delete, name="cohort-delete"),
]

_router = SimpleRouter()
_router.register("cohorts", api.Cohorts, "api-cohort")
api_urlpatterns = _router.urls
