"""Writes, exports and expires the audit log. ``audited`` says what goes into it."""

import sys
from datetime import date, timedelta

from django.conf import settings
from django.core.management import get_commands
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone

from retrieval.accounts import audit
from retrieval.accounts.middleware import Handler, is_api
from retrieval.accounts.models import AuditEntry
from retrieval.archive.spreadsheets import csv_response
from retrieval.inputs import id_in
from retrieval.operations import audited

BATCH = 1000


def audit_requests(get_response: Handler) -> Handler:
    """Logs what succeeded, unless its view has. An answer that cannot be logged is not given."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        granted = response.status_code < 400 and request.resolver_match is not None
        if granted and not audit.is_recorded(request):
            action = _action(request, response)
            if action and request.user.is_authenticated:
                audit.record(request, action, **_details(request))
        return response

    return middleware


def audit_command(name: str) -> None:
    """Its arguments stay out, as they name files. A full disk must not stop what would mend it."""
    if name in get_commands() and (action := audited.COMMANDS.get(name, "command")):
        try:
            audit.record(None, action, command=name)
        except OperationalError:
            print("This command could not be entered in the audit log.", file=sys.stderr)


def log_csv(since: date | None = None) -> StreamingHttpResponse:
    entries = AuditEntry.objects.order_by("pk")
    if since:
        entries = entries.filter(time__date__gte=since)
    rows = (
        (timezone.localtime(e.time).isoformat(), e.username, e.address, e.action, _flat(e.details))
        for e in entries.iterator(BATCH)
    )
    return csv_response("audit.csv", ["time", "user", "address", "action", "details"], rows)


def delete_expired() -> None:
    """A chore."""
    limit = timezone.now() - timedelta(days=min(settings.IRMA_AUDIT_DAYS, 100 * 365))
    expired = AuditEntry.objects.filter(time__lt=limit).values("pk")
    while AuditEntry.objects.filter(pk__in=expired[:BATCH]).delete()[0]:
        pass


def _action(request: HttpRequest, response: HttpResponse) -> str:
    assert request.resolver_match
    name = request.resolver_match.view_name
    if response.get("Content-Disposition", "").startswith("attachment"):
        return audited.EXPORT
    if name.startswith("admin:"):  # Its other pages write entries of their own.
        done = name == "admin:password_change" and response.status_code == 302
        return audited.CHANGE if done else ""
    if request.method == "DELETE":
        return audited.DELETE
    if request.method in ("POST", "PUT", "PATCH"):
        return audited.WRITES.get(name, audited.CHANGE)
    if "image" in request.GET and name in audited.READS_OF_AN_IMAGE:
        return audited.READS_OF_AN_IMAGE[name]
    return audited.READS.get(name, "")


def _details(request: HttpRequest) -> dict[str, object]:
    match = request.resolver_match
    assert match
    details: dict[str, object] = {"path": request.path}
    if "pk" in match.kwargs and ("archive/" in match.route or "images/" in match.route):
        details["image"] = int(match.kwargs["pk"])
    for given in [request.GET] if is_api(request) else [request.GET, request.POST]:
        for field in audited.ID_FIELDS:
            if ids := list(filter(None, map(id_in, given.getlist(field)))):
                details[field] = ids if len(ids) > 1 else ids[0]
    return details


def _flat(details: dict[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in details.items())
