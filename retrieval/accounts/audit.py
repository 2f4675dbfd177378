"""The audit log: who did what to which image, and when."""

from django.http import HttpRequest

from retrieval.accounts.models import AuditEntry


def record(request: HttpRequest | None, action: str, **details: object) -> None:
    """Log an action, such as ``record(request, "open study", image=7)``.

    Without a request it is the command line's. Details are ids and counts, never a file's name.
    """
    AuditEntry.objects.create(
        username=request.user.get_username() if request else "",
        address=request.META.get("REMOTE_ADDR", "") if request else "",
        action=action,
        details=details,
    )
