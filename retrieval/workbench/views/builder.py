"""The list of networks, the method catalogue and the builder."""

import json
from collections.abc import Callable
from functools import wraps
from itertools import groupby
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from features.engine.descriptions import describe_methods, describe_types
from features.engine.executor import StepFailed
from features.engine.methods import Unavailable
from features.engine.network import Network, NetworkError
from features.engine.plan import SINKS, SOURCES
from features.engine.xml_format import Document
from features.imaging import UnreadableImage
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, requires
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import Collection, Image
from retrieval.pipeline.experiments import LONGEST_DESCRIPTION, saved_experiments, visible_networks
from retrieval.workbench import documents
from retrieval.workbench import documents as experiments
from retrieval.workbench.documents import user_of
from retrieval.workbench.preview import preview
from retrieval.workbench.serializers import PreviewSerializer

#: How many images a preview offers.
EXAMPLES = 6
for_developers = requires(Role.DEVELOPER)


def _action(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A form's target. A refusal is shown on the list."""

    @wraps(view)
    def attempt(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except (NetworkError, PermissionDenied) as error:
            audit.refused(request)
            messages.error(request, str(error))
            return redirect("networks")

    return require_POST(attempt)


@for_developers
@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    rows = visible_networks(request)
    latest = [next(versions) for _, versions in groupby(rows, lambda r: (r.name, r.author_id))]
    context = {"experiments": experiments.entries(request).values(), "networks": latest}
    return render(request, "workbench/builder/networks.html", context)


@for_developers
@require_safe
def methods(request: HttpRequest) -> HttpResponse:
    context = {"methods": describe_methods(), "types": describe_types()}
    return render(request, "workbench/builder/methods.html", context)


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
    entry = experiments.entry(request, name)
    return _builder(request, documents.experiment_document(name, request), experiment=entry)


def _builder(request: HttpRequest, document: Document, **context: Any) -> HttpResponse:
    collection, collections = chosen_collection(request)
    # Digests are in no order, so the first few are a mixed choice.
    images = Image.objects.filter(collection=collection, held=False).order_by("digest")
    state = {
        "definition": documents.bound(document).as_dict(),
        "layout": document.layout,
        "settings": document.settings,
        "methods": describe_methods(),
        "types": describe_types(),
        "sources": {name: kind.name for name, kind in SOURCES.items()},
        "sinks": {name: kind.name for name, kind in SINKS.items()},
        "taken": list(saved_experiments(request).values_list("name", flat=True)),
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
    return render(request, "workbench/builder/builder.html", context)


@for_developers
@require_POST
def show_preview(request: HttpRequest) -> HttpResponse:
    try:
        given = PreviewSerializer(data=json.loads(request.body))
    except (ValueError, RecursionError):
        raise BadRequest from None
    try:
        if not given.is_valid():
            raise BadRequest
        asked = given.validated_data
        image = get_object_or_404(Image.objects.visible_to(request), pk=asked["image"])
        context: dict[str, Any] = {"preview": preview(asked["definition"], asked["node"], image)}
    except (NetworkError, StepFailed, Unavailable, UnreadableImage) as error:
        context = {"problem": str(error)}
    return render(request, "workbench/builder/_preview.html", context)


@for_developers
@_action
def import_file(request: HttpRequest) -> HttpResponse:
    if "file" not in request.FILES:
        raise NetworkError("Choose an XML file.")
    name = request.POST.get("name", "").strip()
    row = documents.import_file(request.FILES["file"], user_of(request), name)  # type: ignore[arg-type]
    messages.success(request, f"Imported {row}.")
    return redirect(row)


@for_developers
@_action
def delete(request: HttpRequest, name: str) -> HttpResponse:
    experiments.delete(request, name)
    messages.success(request, f"Deleted the experiment {name}. Its network is kept.")
    return redirect("networks")


@requires(Role.ADMIN)
@_action
def publish(request: HttpRequest, name: str) -> HttpResponse:
    experiments.publish(request, name, request.POST.get("published") == "true")
    return redirect("experiment", name)


@requires(Role.ADMIN)
@_action
def make_default(request: HttpRequest, name: str) -> HttpResponse:
    collection = get_object_or_404(Collection, name=request.POST.get("collection", ""))
    job = experiments.make_default(request, name, collection)
    messages.success(request, f"{name} is the default of {collection} once it is prepared.")
    return redirect(job)
