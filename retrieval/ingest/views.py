"""The pages of imports."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from features.codes import describe
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, requires
from retrieval.archive.categories import code_table
from retrieval.core.requests import page_of
from retrieval.ingest import jobs, report, services, undo
from retrieval.ingest.forms import ChoicesForm, ImportForm
from retrieval.ingest.models import Import
from retrieval.ingest.options import Refused

PAGE_SIZE = 25
LISTED = 50
PICTURES = 12
#: What the list of imports shows. A preview and a job's checkpoint may be large.
COLUMNS = (
    *("name", "chosen", "stage", "counts", "created"),
    *("job__state", "job__cancelling", "owner__username", "collection__name"),
)


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def imports(request: HttpRequest) -> HttpResponse:
    form = ImportForm(request.POST, request.FILES) if request.method == "POST" else ImportForm()
    if form.is_valid():
        for name in form.cleaned_data.get("groups", []):
            if Group.objects.get_or_create(name=name)[1]:
                audit.record(request, "add", what=f"group {name}")
        try:
            record = services.draft(cast(User, request.user), **form.cleaned_data)
        except Refused as error:
            form.add_error(None, str(error))
        else:
            audit.record(request, "import", path=request.path)
            return redirect(record)
    audit.refused(request)
    if form.is_bound and request.headers.get("X-Requested-With"):
        # The page's script keeps the form, because a new one would have lost the chosen files.
        return render(request, "ingest/_errors.html", {"form": form}, status=400)
    records = Import.objects.select_related("job", "owner", "collection").only(*COLUMNS)
    page = page_of(request, records, PAGE_SIZE)
    return render(request, "ingest/imports.html", {"form": form, "page": page})


@requires(Role.ADMIN)
@require_safe
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    record = _record(pk)
    if record.stage == Import.Stage.PREVIEW:
        return render(request, "ingest/preview.html", _preview(record))
    ended = {} if record.running else _outcome(record)
    return render(request, "ingest/import.html", ended | {"record": record, "job": record.job})


def _preview(record: Import) -> dict[str, object]:
    table, found = code_table(), record.preview
    return {
        "record": record,
        "preview": found,
        "form": ChoicesForm(record),
        "problem": _for_the_page(found.get("problem", "")),
        "notices": map(_for_the_page, found.get("notices", [])),
        "categories": [
            row | {"name": describe(row["category"], table=table)}
            for row in found.get("categories", [])
        ],
    }


def _for_the_page(message: str) -> str:
    """A message names flags, but the page has a control for each."""
    return re.sub(r"(with|[Ss]ee) --[a-z-]+( or --[a-z-]+)?", _below, message)


def _below(flags: re.Match[str]) -> str:
    return "below" if flags[1] == "with" else f"{flags[1]} “Read as” below"


def _outcome(record: Import) -> dict[str, object]:
    noted = report.noted(record)
    added = record.entries.filter(owns=True).values_list("image", flat=True)
    return {
        "counts": report.in_words(record.counts),
        "noted": noted[:LISTED],
        "noted_count": noted.count(),
        "images": added[:PICTURES],
        "question": undo.question(record),
    }


@requires(Role.ADMIN)
@require_POST
def change(request: HttpRequest, pk: int) -> HttpResponse:
    return _act(request, _record(pk), lambda record: _apply_choices(request, record))


@requires(Role.ADMIN)
@require_POST
def start(request: HttpRequest, pk: int) -> HttpResponse:
    """The page sends its options along, because the last change may not have been saved yet."""

    def apply_and_start(record: Import) -> None:
        if "with_choices" in request.POST:
            _apply_choices(request, record)
        jobs.start(record)

    return _act(request, _record(pk), apply_and_start)


@requires(Role.ADMIN)
@require_POST
def control(request: HttpRequest, pk: int, action: Callable[[Import], object]) -> HttpResponse:
    return _act(request, _record(pk), action)


@requires(Role.ADMIN)
@require_safe
def download(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    return report.report_response(_record(pk))


@requires(Role.ADMIN)
@require_safe
def mapping(request: HttpRequest, pk: int) -> JsonResponse:
    response = JsonResponse(_record(pk).mapping, json_dumps_params={"indent": 2})
    response["Content-Disposition"] = 'attachment; filename="mapping.json"'
    return response


def _apply_choices(request: HttpRequest, record: Import) -> None:
    form = ChoicesForm(record, request.POST)
    if not form.is_valid():
        raise Refused("That choice is not on offer.")
    options = form.options()
    if replace(record.options, **options) != record.options:
        services.adjust(record, **options)


def _act(request: HttpRequest, record: Import, action: Callable[[Import], object]) -> HttpResponse:
    """Leads back to the import's page, which shows a refusal as a message."""
    try:
        action(record)
    except Refused as error:
        audit.refused(request)
        messages.error(request, str(error))
    return redirect(record if record.pk else "imports")


def _record(pk: int) -> Import:
    return get_object_or_404(Import.objects.select_related("job", "collection"), pk=pk)
