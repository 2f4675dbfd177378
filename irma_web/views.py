"""The health checks and the error pages."""

import sys
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache
from rest_framework.response import Response
from rest_framework.views import exception_handler

from features.errors import UserError
from irma_web import readiness
from retrieval.accounts.middleware import is_api, refusal
from retrieval.archive.collections import NoCollection
from retrieval.core.errors import json_body, outage
from retrieval.operations.status import can_answer


@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    return _verdict("" if readiness.warm.is_set() else "starting")


@never_cache
def livez(request: HttpRequest) -> HttpResponse:
    return _verdict("")


@never_cache
def readyz(request: HttpRequest) -> HttpResponse:
    if not readiness.warm.is_set():
        return _verdict("starting")
    return _verdict(", ".join(part.name.lower() for part in can_answer() if not part.ok))


def _verdict(problem: str) -> HttpResponse:
    if not problem:
        return HttpResponse("ok\n", content_type="text/plain")
    return HttpResponse(f"{problem}\n", content_type="text/plain", status=503)


def api_error(error: Exception, context: dict[str, Any]) -> Response | None:
    """DRF's exception handler, which also knows ``UserError``."""
    if isinstance(error, UserError):
        return Response(json_body(error), error.status)
    return exception_handler(error, context)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 400, "The request is malformed, or names a host that is not allowed.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 403, "Your role does not allow this. An admin can change your role.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return refusal(request, 403, "The form has expired. Go back, reload the page and try again.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, NoCollection):
        return refusal(request, 404, f"{exception} It may have been renamed.")
    return refusal(request, 404, "There is nothing at this address, or not any more.")


def server_error(request: HttpRequest) -> HttpResponse:
    """Leaves the request out of the page, as its user may be what could not be loaded."""
    cause = outage(sys.exception())
    status = 503 if cause else 500
    message = cause or "Something went wrong on the server. Its log has the details."
    if is_api(request):
        return JsonResponse({"detail": message}, status=status)
    page = render_to_string("error.html", {"heading": "Server error", "message": message})
    return HttpResponse(page, status=status)
