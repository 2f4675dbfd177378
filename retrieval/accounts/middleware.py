"""Who is asking: by token, or as a trusted reverse proxy says."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from retrieval.accounts.models import Token, User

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


def discreet_referrer(get_response: Handler) -> Handler:
    """The address of a viewer's link holds a UID, and so does that of the login on its way."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.resolver_match and request.resolver_match.url_name in ("open", "login"):
            response["Referrer-Policy"] = "strict-origin"  # With no-referrer, CSRF checks fail.
        return response

    return middleware


def trusted_proxy(get_response: Handler) -> Handler:
    """The header counts for its own request alone, so no login outlasts the proxy's."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if not _is_trusted(request.META.get("REMOTE_ADDR", "")):
            return get_response(request)
        # The proxy appends its own peer; what stands before that is the client's own claim.
        client = request.headers.get("X-Forwarded-For", "").rpartition(",")[2]
        with suppress(ValueError):
            request.META["REMOTE_ADDR"] = str(ip_address(client.strip()))
        header = settings.IRMA_PROXY_USER_HEADER
        if header and (name := request.headers.get(header)):
            # WSGI reads a header's bytes as Latin-1, where proxies write UTF-8.
            if not (user := _user(name.encode("latin-1").decode(errors="replace"))):
                return refusal(request, 403, "You have no active account here. Ask an admin.")
            request.user = user
        return get_response(request)

    return middleware


def _is_trusted(peer: str) -> bool:
    with suppress(ValueError):
        return any(ip_address(peer) in network for network in settings.IRMA_PROXY_ADDRESSES)
    return False


def _user(name: str) -> User | None:
    named = User.objects.filter(username=User.normalize_username(name))
    user = named.first()
    if user is None and settings.IRMA_PROXY_CREATES_USERS:
        with suppress(ValidationError, IntegrityError):  # A page's requests race to create it.
            User.objects.create_user(name)
        user = named.first()
    return user if user and user.is_active else None
