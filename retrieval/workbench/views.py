"""The pages of the builder and of the feature browser, for developers."""

import io
import json
from collections.abc import Callable
from functools import wraps
from itertools import groupby
from typing import Any

import numpy as np
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.templatetags.static import static
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from numpy.typing import NDArray
from rest_framework.exceptions import ValidationError

from features.engine import checks
from features.engine.descriptions import describe_methods, describe_types
from features.engine.executor import StepFailed
from features.engine.network import Network
from features.engine.plan import SINKS, SOURCES
from features.engine.xml_export import document_xml
from features.engine.xml_format import Document
from features.errors import UserError
from features.imaging import UnreadableImage
from features.visualisation.pictures import encoded
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, requires
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import Collection, Image
from retrieval.core.errors import json_body
from retrieval.core.requests import id_in, validated
from retrieval.core.versions import Outdated
from retrieval.pipeline.experiments import (
    LONGEST_DESCRIPTION,
    current_default,
    saved_experiments,
    visible,
    visible_networks,
)
from retrieval.search.models import Query
from retrieval.search.queries import Example
from retrieval.search.serializers import reasons
from retrieval.workbench import documents, runs
from retrieval.workbench.documents import user_of
from retrieval.workbench.holdings import shelves
from retrieval.workbench.lineage import lay_out
from retrieval.workbench.preview import preview
from retrieval.workbench.serializers import (
    DefinitionSerializer,
    ExportSerializer,
    PreviewSerializer,
)
from retrieval.workbench.sheets.base import FeatureSheet
from retrieval.workbench.sheets.images import image_value
from retrieval.workbench.sheets.queries import Trace, example_picture
from retrieval.workbench.sheets.sets import fit_array

#: How many images a preview offers.
EXAMPLES = 6
#: How many images the feature browser lists.
LISTED = 12
for_developers = requires(Role.DEVELOPER)


def _action(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Makes a view the target of a form. If it refuses, the list of networks says why."""

    @wraps(view)
    def attempt(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except Outdated:
            raise
        except (UserError, PermissionDenied) as error:
            audit.refused(request)
            messages.error(request, str(error))
            return redirect("networks")

    return require_POST(attempt)


@for_developers
@require_safe
def network_list(request: HttpRequest) -> HttpResponse:
    rows = visible_networks(request)
    latest = [next(versions) for _, versions in groupby(rows, lambda r: (r.name, r.author_id))]
    context = {"experiments": documents.entries(request).values(), "networks": latest}
    return render(request, "workbench/networks.html", context)


@for_developers
@require_safe
def methods(request: HttpRequest) -> HttpResponse:
    context = {"methods": describe_methods(), "types": describe_types()}
    return render(request, "workbench/methods.html", context)


@for_developers
@require_safe
def new(request: HttpRequest) -> HttpResponse:
    return _builder(request, Document("", Network({}, {})))


@for_developers
@require_safe
def network(request: HttpRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(visible_networks(request), pk=pk)
    versions = visible_networks(request).filter(name=row.name, author=row.author)
    versions = versions.defer("definition", "layout")
    return _builder(request, documents.network_document(row), version=row, versions=versions)


@for_developers
@require_safe
def experiment(request: HttpRequest, name: str) -> HttpResponse:
    entry = documents.entry(request, name)
    return _builder(request, documents.experiment_document(name, request), experiment=entry)


def _builder(request: HttpRequest, document: Document, **context: Any) -> HttpResponse:
    collection, collections = chosen_collection(request)
    # The order of digests is random, so the first few are a varied sample.
    images = Image.objects.filter(collection=collection, held=False).order_by("digest")
    entry = context.get("experiment")
    own = visible_networks(request).filter(author=request.user.pk)
    state = {
        "definition": documents.bound(document).as_dict(),
        "layout": document.layout,
        "settings": document.settings,
        "methods": describe_methods(),
        "types": describe_types(),
        "sources": {name: kind.name for name, kind in SOURCES.items()},
        "sinks": {name: kind.name for name, kind in SINKS.items()},
        "taken": list(saved_experiments(request).values_list("name", flat=True)),
        "networks": list(own.order_by().values_list("name", flat=True).distinct()),
        "name": document.name,
        "description": document.description or document.network.description,
        "isExperiment": bool(entry),
        "builtIn": bool(entry and entry.built_in),
        "seen": entry.seen if entry else "",
        "maxNodes": settings.IRMA_MAX_NODES,
    }
    context |= {
        "document": document,
        "state": state,
        "collection": collection,
        "collections": collections,
        "examples": list(images.values_list("pk", flat=True)[:EXAMPLES]),
        "longest_description": LONGEST_DESCRIPTION,
    }
    return render(request, "workbench/builder.html", context)


def _posted(form: type[DefinitionSerializer], request: HttpRequest) -> dict[str, Any]:
    """The JSON that the builder has sent."""
    try:
        return validated(form, json.loads(request.body))
    except UserError:
        raise
    except (ValueError, RecursionError, ValidationError):
        raise BadRequest from None


@for_developers
@require_POST
def export_draft(request: HttpRequest) -> HttpResponse:
    """The builder's unsaved network as XML. One that could not be imported again is refused."""
    try:
        given = _posted(ExportSerializer, request)
        checks.check_name(given["name"], "a network")
        checks.check(given["definition"])
        network = checks.typed(given["definition"])
        layout = checks.read_layout(given["layout"], network)
    except UserError as error:
        return JsonResponse(json_body(error), status=error.status)
    document = Document(given["name"], network, layout, {} if given["as_experiment"] else None)
    return HttpResponse(document_xml(document), "application/xml")


@for_developers
@require_POST
def show_preview(request: HttpRequest) -> HttpResponse:
    try:
        asked = _posted(PreviewSerializer, request)
        image = get_object_or_404(Image.objects.visible_to(request), pk=asked["image"])
        context: dict[str, Any] = {"preview": preview(asked["definition"], asked["node"], image)}
    except UserError as error:
        context = {"problem": str(error)}
    return render(request, "workbench/_preview.html", context)


@for_developers
@_action
def import_file(request: HttpRequest) -> HttpResponse:
    if "file" not in request.FILES:
        raise UserError("Choose an XML file.")
    name = request.POST.get("name", "").strip()
    row = documents.import_file(request.FILES["file"], user_of(request), name)  # type: ignore[arg-type]
    messages.success(request, f"Imported {row}.")
    return redirect(row)


@for_developers
@_action
def delete(request: HttpRequest, name: str) -> HttpResponse:
    documents.delete(request, name, request.POST.get("seen"))
    messages.success(request, f"Deleted the experiment {name}. Its network is kept.")
    return redirect("networks")


@requires(Role.ADMIN)
@_action
def publish(request: HttpRequest, name: str) -> HttpResponse:
    published = request.POST.get("published") == "true"
    documents.publish(request, name, published, request.POST.get("seen"))
    return redirect("experiment", name)


@requires(Role.ADMIN)
@_action
def make_default(request: HttpRequest, name: str) -> HttpResponse:
    collection = get_object_or_404(Collection, name=request.POST.get("collection", ""))
    job = documents.make_default(request, name, collection, request.POST.get("seen"))
    messages.success(request, f"{name} is the default of {collection} once it is prepared.")
    return redirect(job)


@for_developers
@require_http_methods(["GET", "HEAD", "POST"])
def feature_browser(request: HttpRequest) -> HttpResponse:
    """Opens the ``image`` or ``feature`` with an id, or lists what a collection has."""
    for kind, page in (("feature", "feature-by-id"), ("image", "feature-root")):
        if request.GET.get(kind):
            return redirect(page, _number(request, kind))
    name = request.GET.get("collection", "")
    if request.method == "POST":
        try:
            job = runs.start(request, request.POST.get("experiment", ""), name)
            return redirect("feature-run", job.pk)
        except ValidationError as error:
            audit.refused(request)
            messages.error(request, reasons(error))
    collection, collections = chosen_collection(request, name)
    context = {"collection": collection, "collections": collections}
    contents = _contents(request, collection) if collection else {}
    return render(request, "workbench/features.html", context | contents)


def _contents(request: HttpRequest, collection: Collection) -> dict[str, Any]:
    default = current_default(collection)
    images = collection.images.filter(held=False).order_by("pk").values_list("pk", flat=True)
    usable = [each for each in visible(request) if not each.obstacle]
    return {
        "images": images[:LISTED],
        "shelves": shelves(request, collection, default, usable),
        "experiments": [each.name for each in usable],
        "default": default.name,
        "runs": runs.runs_on(request, [collection.pk])[:5],
    }


@for_developers
@require_safe
def sheet(request: HttpRequest, make: Callable[..., FeatureSheet], **which: Any) -> HttpResponse:
    made = make(request, **which)
    context = {"sheet": made, "graph": lay_out(made.lineage, made.urls)}
    return render(request, "workbench/sheet.html", context)


@for_developers
@require_safe
def experiment_run(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "workbench/run.html", runs.run_page(request, pk))


@for_developers
@require_safe
def picture(request: HttpRequest, key: str) -> HttpResponse:
    """The feature of an archive ``image``, or of the upload of a ``query``, after a ``turn``."""
    kind = "query" if "query" in request.GET else "image"
    rows: Any = (Query if kind == "query" else Image).objects.visible_to(request)
    example = Example(get_object_or_404(rows.exclude(digest=""), pk=_number(request, kind)))
    try:
        pixels = example_picture(request, example, key, _number(request, "turn") % 8)
    except (StepFailed, UnreadableImage, FileNotFoundError):
        return redirect(static("workbench/missing.svg"))
    media, data = encoded(pixels)
    return HttpResponse(data, content_type=media)


@for_developers
@require_safe
def image_file(request: HttpRequest, pk: int, key: str) -> FileResponse:
    return _npy(*image_value(request, pk, key))


@for_developers
@require_safe
def fit_file(request: HttpRequest, pk: int) -> FileResponse:
    name = request.GET.get("array", "")
    return _npy(f"fit-{pk}-{name}", fit_array(request, pk, name))


@for_developers
@require_safe
def query_file(request: HttpRequest) -> FileResponse:
    trace = Trace.at(request, request.GET.get("result", ""))
    node = trace.node(request.GET.get("node", ""))
    if (array := trace.array(node)) is None:
        raise PermissionDenied("Neither an index nor a full-size picture is downloaded here.")
    return _npy(node, array)


def _npy(name: str, array: NDArray[Any]) -> FileResponse:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"{name}.npy")


def _number(request: HttpRequest, name: str) -> int:
    if (number := id_in(request.GET.get(name, "0").strip())) is None:
        raise Http404(f"The {name} must be given as a whole number.")
    return number
