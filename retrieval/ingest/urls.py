from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.ingest import api, views
from retrieval.ingest.services import discard
from retrieval.ingest.undo import undo

urlpatterns = [
    path("imports/", views.imports, name="imports"),
    path("imports/<int:pk>/", views.detail, name="import"),
    path("imports/<int:pk>/options/", views.change, name="import-options"),
    path("imports/<int:pk>/start/", views.start, name="import-start"),
    path("imports/<int:pk>/discard/", views.control, {"action": discard}, name="import-discard"),
    path("imports/<int:pk>/undo/", views.control, {"action": undo}, name="import-undo"),
    path("imports/<int:pk>/mapping.json", views.mapping, name="import-mapping"),
    path("imports/<int:pk>/report.csv", views.download, name="import-report"),
]

_router = SimpleRouter()
_router.register("imports", api.ImportViewSet, "api-import")
api_urlpatterns = _router.urls
