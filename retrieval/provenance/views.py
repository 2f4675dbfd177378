"""The feature browser's pages and files, and the runner's page."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Max
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.templatetags.static import static
from django.views.decorators.http import require_http_methods, require_safe
from numpy.typing import NDArray
from rest_framework.exceptions import ValidationError

from features.drawing import encoded
from features.engine.executor import StepFailed
from features.imaging import UnreadableImage
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, requires
from retrieval.archive.choosing import chosen_collection
from retrieval.archive.models import Collection, Image
from retrieval.archive.pictures import briefly_cached
from retrieval.evaluation import matrices
from retrieval.inputs import id_in
from retrieval.pipeline.experiments import current_default, visible
from retrieval.provenance import runs
from retrieval.provenance.choices import choices
from retrieval.provenance.graph import lay_out
from retrieval.provenance.of_images import image_value
from retrieval.provenance.of_queries import Trace, example_picture
from retrieval.provenance.of_sets import fit_array
from retrieval.provenance.recomputing import listed_fits
from retrieval.provenance.sheets import Sheet
from retrieval.search.examples import Example
from retrieval.search.models import Query
from retrieval.search.options import reasons

LISTED = 12
for_developers = requires(Role.DEVELOPER)


@for_developers
@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest) -> HttpResponse:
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
    held = _holdings(request, collection) if collection else {}
    return render(request, "provenance/start.html", context | held)


def _holdings(request: HttpRequest, collection: Collection) -> dict[str, Any]:
    default = current_default(collection)
    listed = listed_fits(request, collection.fits.all())
    newest = listed.values("context__name").annotate(last=Max("pk")).values("last")
    fits = collection.fits.filter(pk__in=newest).select_related("context").order_by("-pk")
    tables = matrices.visible(request).filter(collections=collection).defer("samples", "references")
    images = collection.images.filter(held=False).order_by("pk").values_list("pk", flat=True)
    return {
        "images": images[:LISTED],
        "contexts": choices(request, collection, default),
        "fits": fits.defer("value", "members")[:LISTED],
        "matrices": [(matrix, matrices.name_of(matrix)) for matrix in tables[:LISTED]],
        "experiments": [each.name for each in visible(request) if not each.obstacle],
        "default": default.name,
        "runs": runs.visible_runs(request).filter(arguments__collection=collection.pk)[:5],
    }


@for_developers
@require_safe
def sheet(request: HttpRequest, make: Callable[..., Sheet], **which: Any) -> HttpResponse:
    made = make(request, **which)
    context = {"sheet": made, "graph": lay_out(made.lineage, made.urls)}
    return render(request, "provenance/sheet.html", context)


@for_developers
@require_safe
def run(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "provenance/run.html", runs.run_page(request, pk))


@for_developers
@require_safe
@briefly_cached
def picture(request: HttpRequest, key: str) -> HttpResponse:
    """The feature of an archive ``image``, or of the upload of a ``query``, after a ``turn``."""
    kind = "query" if "query" in request.GET else "image"
    rows: Any = (Query if kind == "query" else Image).objects.visible_to(request)
    example = Example(get_object_or_404(rows.exclude(digest=""), pk=_number(request, kind)))
    try:
        pixels = example_picture(request, example, key, _number(request, "turn") % 8)
    except (StepFailed, UnreadableImage, FileNotFoundError):
        return redirect(static("provenance/missing.svg"))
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
