"""Authentication and the rate limit of the REST API."""

import threading
import time
from typing import TYPE_CHECKING, Any

from django.conf import settings
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

if TYPE_CHECKING:
    from rest_framework.views import APIView


class TokenAuthentication(BaseAuthentication):
    """Passes on the token that the middleware found."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        token = getattr(request, "token", None)
        return (token.user, token) if token else None

    def authenticate_header(self, request: Request) -> str:
        return "Token"


class RequestsPerMinute(BaseThrottle):
    """One counter per user and process. DRF's own limits copy a list of all recent requests."""

    windows: dict[Any, tuple[float, int]] = {}
    _lock = threading.Lock()

    def allow_request(self, request: Request, view: "APIView") -> bool:
        now = time.monotonic()
        with self._lock:
            end, count = self.windows.get(request.user.pk, (now, 0))
            if now >= end:
                end, count = now + 60, 0
            self.windows[request.user.pk] = end, count + 1
        self._seconds_left = end - now
        return count < settings.IRMA_REQUESTS_PER_MINUTE

    def wait(self) -> float:
        return self._seconds_left
