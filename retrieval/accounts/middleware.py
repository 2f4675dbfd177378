"""Who is asking, and how they are turned away."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from retrieval.accounts.models import Token

Handler = Callable[[HttpRequest], HttpResponse]


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def refusal(request: HttpRequest, status: int, message: str) -> HttpResponse:
    """An error as JSON for the API, and as a page otherwise."""
    if is_api(request):
        return JsonResponse({"detail": message}, status=status)
    heading = HTTPStatus(status).phrase.capitalize()
    return render(request, "error.html", {"heading": heading, "message": message}, status=status)


def token_login(get_response: Handler) -> Handler:
    """Lets ``Authorization: Token ...`` stand for a login, for pictures as well as the API."""

    def middleware(request: HttpRequest) -> HttpResponse:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "token":
            return get_response(request)
        token = Token.objects.find(secret.strip())
        if token is None:
            response = refusal(request, 401, "The token is unknown, expired or revoked.")
            response["WWW-Authenticate"] = "Token"
            return response
        # Otherwise a token could fill in the form that makes a stronger or longer-lived one.
        if request.method not in ("GET", "HEAD") and not is_api(request):
            return refusal(request, 403, "Outside the API, a token can only read.")
        request.user = token.user
        request.token = token  # type: ignore[attr-defined]
        return get_response(request)

    return middleware


class LoginRequired(LoginRequiredMiddleware):
    """Sends the whole page to the login form, where htmx would swap the form into a fragment."""

    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., Any]) -> Any:
        htmx = HtmxDetails(request)
        if not htmx:
            return super().handle_no_permission(request, view_func)
        return HttpResponseClientRedirect(redirect_to_login(htmx.current_url_abs_path or "/").url)
