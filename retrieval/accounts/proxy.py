"""What a trusted reverse proxy says about a request: where it came from, and who sent it."""

from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse

from retrieval.accounts.middleware import Handler, refusal
from retrieval.accounts.models import User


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
