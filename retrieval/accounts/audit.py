"""The audit log: who did what to which image, and when."""

import os
import socket
from typing import Any

from django.contrib.auth.signals import user_login_failed
from django.dispatch import receiver
from django.http import HttpRequest

from retrieval.accounts.models import AuditEntry, User

_RECORDED = "irma.audited"


def record(request: HttpRequest | None, action: str, **details: object) -> None:
    """Log an action, such as ``record(request, "open study", image=7)``.

    Without a request it is the command line's. Details are ids, counts and plain words, never
    a file's name.
    """
    AuditEntry.objects.create(
        username=request.user.get_username() if request else "",
        address=request.META.get("REMOTE_ADDR", "") if request else _terminal(),
        action=action,
        details=details,
    )
    if request:
        request.META[_RECORDED] = True  # DRF's request and Django's share their META.


@receiver(user_login_failed)
def record_failed_login(credentials: dict[str, str], request: HttpRequest | None, **_: Any) -> None:
    """A name that is no user's stays out, as it may be a password typed in the wrong field."""
    user = User.objects.filter(username=credentials.get("username", "")).first()
    AuditEntry.objects.create(
        username=user.username if user else "(unknown)",
        address=request.META.get("REMOTE_ADDR", "") if request else _terminal(),
        action="failed login",
    )


def refused(request: HttpRequest) -> None:
    """Keeps a POST out of the log that did nothing, though its answer is no error status."""
    if request.method == "POST":
        request.META[_RECORDED] = True


def is_recorded(request: HttpRequest) -> bool:
    return _RECORDED in request.META


def _terminal() -> str:
    return f"uid {os.getuid()} on {socket.gethostname()}"
