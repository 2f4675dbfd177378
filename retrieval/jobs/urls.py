from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.jobs import api, runner, views

urlpatterns = [
    path("jobs/", views.job_list, name="jobs"),
    path("jobs/<int:pk>/", views.detail, name="job"),
    path("jobs/<int:pk>/progress/", views.progress, name="job-progress"),
    path("jobs/<int:pk>/cancel/", views.control, {"action": runner.cancel}, name="job-cancel"),
    path("jobs/<int:pk>/resume/", views.control, {"action": runner.resume}, name="job-resume"),
]

_router = SimpleRouter()
_router.register("jobs", api.JobViewSet, "api-job")
api_urlpatterns = _router.urls
