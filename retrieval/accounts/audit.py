"""The audit log: who did what to which image, and when."""

import os
import socket

from django.http import HttpRequest

from retrieval.accounts.models import AuditEntry

_RECORDED = "irma.audited"


def record(request: HttpRequest | None, action: str, **details: object) -> None:
    """Log an action, such as ``record(request, "open study", image=7)``.

    Without a request it is the command line's. Details are ids and counts, never a file's name.
    """
    AuditEntry.objects.create(
        username=request.user.get_username() if request else "",
        address=request.META.get("REMOTE_ADDR", "") if request else _terminal(),
        action=action,
        details=details,
    )
    if request:
        request.META[_RECORDED] = True  # DRF's request and Django's share their META.


def refused(request: HttpRequest) -> None:
    """Keeps a request out of the log that did nothing, though its answer is no error status."""
    request.META[_RECORDED] = True


def is_recorded(request: HttpRequest) -> bool:
    return _RECORDED in request.META


def _terminal() -> str:
    return f"uid {os.getuid()} on {socket.gethostname()}"
