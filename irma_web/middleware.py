"""What comes before and around every view: health checks, the deadline and expected errors."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import resolve
from django.utils.deprecation import MiddlewareMixin

from features import deadline
from features.errors import UserError
from irma_web.logs import PROBES
from retrieval.accounts.middleware import Handler, refusal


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
        return refusal(request, error.status, str(error)) if isinstance(error, UserError) else None
