"""Mounts each app's ``urlpatterns`` at / and its ``api_urlpatterns`` at /api/v1/."""

from importlib import import_module
from importlib.util import find_spec

from django.conf import settings
from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import TemplateView
from drf_spectacular.views import SpectacularAPIView

from irma_web import views

admin.autodiscover()

_apps = [
    import_module(f"{app}.urls")
    for app in settings.INSTALLED_APPS
    if app.startswith("retrieval.") and find_spec(f"{app}.urls")
]

_api: list[URLPattern | URLResolver] = [
    *(pattern for app in _apps for pattern in getattr(app, "api_urlpatterns", [])),
    path("schema/", SpectacularAPIView.as_view(), name="api-schema"),
    path("docs/", TemplateView.as_view(template_name="api_docs.html"), name="api-docs"),
]

urlpatterns = [
    path("api/v1/", include(_api)),
    *(pattern for app in _apps for pattern in getattr(app, "urlpatterns", [])),
    path("healthz", views.healthz, name="healthz"),
    path("livez", views.livez, name="livez"),
    path("readyz", views.readyz, name="readyz"),
    path("admin/", admin.site.urls),
]

handler400 = views.bad_request
handler403 = views.forbidden
handler404 = views.not_found
handler500 = views.server_error
