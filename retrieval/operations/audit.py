"""What the audit log records, and how it is written, filtered, exported and expired.

Any request that changes something or downloads a file is logged, and so is any command, whichever
app it belongs to. These tables name the actions, add the pages that show images, and leave out
what only keeps the program going.
"""

import sys
from datetime import timedelta

from django import forms
from django.conf import settings
from django.core.management import get_commands
from django.db import OperationalError
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone

from retrieval.accounts import audit
from retrieval.accounts.middleware import Handler, is_api
from retrieval.accounts.models import AuditEntry
from retrieval.core.requests import id_in
from retrieval.core.spreadsheets import csv_response
from retrieval.operations.sentences import IMAGE_FIELDS, KINDS, actions_of, sentence

VIEW, BROWSE, QUERY, EXPORT = "view", "browse", "query", "export"
RELABEL, IMPORT, DELETE, CHANGE = "relabel", "import", "delete", "change"


def _by_name(actions: dict[str, str]) -> dict[str, str]:
    return {name: action for action, names in actions.items() for name in names.split()}


#: GET requests, by the name of their URL. A grid is one entry, not one for each thumbnail.
READS = _by_name(
    {
        VIEW: "image picture image-pixels viewer-about api-image-detail api-why "
        "feature feature-root feature-by-id api-feature api-feature-root api-feature-by-id",
        BROWSE: "archive api-find api-image-list teaching-set api-set-detail "
        "review review-proposals "
        "review-groups review-group api-groups review-quality api-quality "
        "review-changes api-review run run-samples run-compare api-run-samples patient-delete "
        "api-body-parts feature-browser feature-fit feature-matrix api-feature-fit "
        "api-feature-matrix review-findings api-review-findings "
        "findingsrun-images api-findingsrun-images",
        QUERY: "query-result query-pixels api-query feature-query api-feature-query",
    }
)
#: These are logged only when their address names an image.
READS_OF_AN_IMAGE = {"query": QUERY}

#: Other methods. Without a line here, the action is DELETE for that method and otherwise CHANGE.
WRITES = _by_name(
    {
        QUERY: "query query-result batch batch-row api-queries api-query-feedback "
        "api-query-examples api-query-options api-query-combine",
        VIEW: "network-preview",
        RELABEL: "review review-proposals review-changes review-terms image-labels "
        "api-proposal-accept api-label-change-undo api-term-detail",
        IMPORT: "imports import-start api-import-list api-import-start api-pacs-imports",
        DELETE: "import-undo api-import-undo run-delete matrix-delete experiment-delete "
        "optimisation-delete reproduction-delete findingsrun-delete",
        "test PACS": "pacs-test api-pacs-tests",
        "log in": "login setup",
        "": "api-network-check network-export preferences",
    }
)

#: Without a line here, the action is "command".
COMMANDS = _by_name(
    {
        QUERY: "query",
        BROWSE: "find quality",
        EXPORT: "backup export_audit export_labels export_xml dumpdata",
        IMPORT: "import_archive import_dicomweb",
        # The last four write entries of their own.
        "": "status worker delete_images delete_patient restore export_cohort",
    }
)

#: The fields of an address or a form that hold ids. No other value is copied into the log.
ID_FIELDS = "image", "at", "accept", "undo", "drop", "term"
BATCH = 1000


def audit_requests(get_response: Handler) -> Handler:
    """Logs each successful request that its view has not logged. A failure to log fails it."""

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
    """Logs a command without its arguments, which may name files.

    The command runs even if the log cannot be written, because it may be meant to free the disk.
    """
    if name in get_commands() and (action := COMMANDS.get(name, "command")):
        try:
            audit.record(None, action, command=name)
        except OperationalError:
            print("This command could not be entered in the audit log.", file=sys.stderr)


class LogFilter(forms.Form):
    user = forms.CharField(label="Who", required=False)
    kind = forms.ChoiceField(
        label="What", required=False, choices=[("", "Everything"), *((k, k) for k in KINDS)]
    )
    image = forms.IntegerField(label="Image number", required=False, min_value=1)
    since = forms.DateField(label="From", required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))

    def entries(self) -> QuerySet[AuditEntry]:
        """Oldest first. There are none if a field is invalid."""
        if not self.is_valid():
            return AuditEntry.objects.none()
        given = self.cleaned_data
        lookups = {
            "username__iexact": given["user"],
            "action__in": given["kind"] and actions_of(given["kind"]),
            "time__date__gte": given["since"],
            "time__date__lte": given["until"],
        }
        entries = AuditEntry.objects.filter(**{k: v for k, v in lookups.items() if v})
        if image := given["image"]:
            # SQLite cannot look into a JSON list, but both databases print JSON alike.
            named = rf'"({"|".join(IMAGE_FIELDS)})": (\[[0-9, ]* |\[)?{image}[],}}]'
            texts = entries.alias(text=Cast("details", TextField()))
            entries = texts.filter(text__contains=image).filter(text__regex=named)
        return entries.order_by("pk")


def log_csv(entries: QuerySet[AuditEntry]) -> StreamingHttpResponse:
    rows = (
        (
            timezone.localtime(e.time).isoformat(),
            e.username,
            e.address,
            e.action,
            _flat(e.details),
            sentence(e),
        )
        for e in entries.iterator(BATCH)
    )
    return csv_response("audit.csv", ["time", "user", "address", "action", "details", "what"], rows)


def delete_expired() -> None:
    """A chore: deletes the entries that are older than IRMA_AUDIT_DAYS."""
    limit = timezone.now() - timedelta(days=min(settings.IRMA_AUDIT_DAYS, 100 * 365))
    expired = AuditEntry.objects.filter(time__lt=limit).values("pk")
    while AuditEntry.objects.filter(pk__in=expired[:BATCH]).delete()[0]:
        pass


def _action(request: HttpRequest, response: HttpResponse) -> str:
    assert request.resolver_match
    name = request.resolver_match.view_name
    if response.get("Content-Disposition", "").startswith("attachment"):
        return EXPORT
    if name.startswith("admin:"):  # Its pages write entries of their own.
        return ""
    if request.method == "DELETE":
        return DELETE
    if request.method in ("POST", "PUT", "PATCH"):
        return WRITES.get(name, CHANGE)
    if "image" in request.GET and name in READS_OF_AN_IMAGE:
        return READS_OF_AN_IMAGE[name]
    return READS.get(name, "")


def _details(request: HttpRequest) -> dict[str, object]:
    match = request.resolver_match
    assert match
    details: dict[str, object] = {"path": request.path}
    if "pk" in match.kwargs and ("archive/" in match.route or "images/" in match.route):
        details["image"] = int(match.kwargs["pk"])
    for given in [request.GET] if is_api(request) else [request.GET, request.POST]:
        for field in ID_FIELDS:
            if ids := list(filter(None, map(id_in, given.getlist(field)))):
                details[field] = ids if len(ids) > 1 else ids[0]
    return details


def _flat(details: dict[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in details.items())
