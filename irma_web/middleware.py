"""What comes before and around every view: health checks, the deadline and expected errors."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import resolve
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from features import deadline
from features.errors import UserError
from irma_web.logs import PROBES
from retrieval.accounts.middleware import Handler, refusal
from retrieval.core.versions import Outdated


def answer_probes(get_response: Handler) -> Handler:
    """Monitors ask by address and over plain HTTP, so these skip the checks of host and scheme."""

    def middleware(request: HttpRequest) -> HttpResponse:
        view = resolve(request.path_info).func if request.path_info in PROBES else get_response
        return view(request)

    return middleware


def limit_time(get_response: Handler) -> Handler:
    """Stops a request's computing after IRMA_REQUEST_SECONDS. A download is sent after the view."""

    def middleware(request: HttpRequest) -> HttpResponse:
        with deadline.within(settings.IRMA_REQUEST_SECONDS):
            return get_response(request)

    return middleware


class UserErrors(MiddlewareMixin):
    """Answers a ``UserError`` with its status and its message."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Outdated):
            return _question(request, error)
        return refusal(request, error.status, str(error)) if isinstance(error, UserError) else None


def _question(request: HttpRequest, error: Outdated) -> HttpResponse:
    """Shows what has changed, with a form that repeats the request for the current version."""
    posted = [(name, each) for name, values in request.POST.lists() for each in values]
    # A page cannot hold a file, and must not hold a password.
    withheld = request.FILES or any("password" in name for name, _ in posted)
    back = request.headers.get("Referer", "")
    context = {
        "message": str(error),
        "details": dict(error.details),
        "posted": [(name, value) for name, value in posted if name != "seen"],
        "repeatable": error.details["seen"] is not None and not withheld,
        "back": back if url_has_allowed_host_and_scheme(back, request.get_host()) else "/",
    }
    return render(request, "outdated.html", context, status=error.status)
