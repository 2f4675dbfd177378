"""The feature browser's pages and files, with the layout of a lineage."""

import io
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean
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

from features.engine import replay
from features.engine.contexts import Context
from features.engine.executor import StepFailed
from features.imaging import UnreadableImage
from features.visualisation.pictures import encoded
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, requires
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import Collection, Image
from retrieval.archive.views import briefly_cached
from retrieval.core.requests import id_in
from retrieval.evaluation import matrices
from retrieval.pipeline.experiments import current_default, visible
from retrieval.search.examples import Example
from retrieval.search.models import Query
from retrieval.search.options import reasons
from retrieval.workbench import runs
from retrieval.workbench.sheets.base import Sheet, listed_fits
from retrieval.workbench.sheets.images import image_value
from retrieval.workbench.sheets.queries import Trace, example_picture
from retrieval.workbench.sheets.sets import fit_array
from retrieval.workbench.switch import choices

WIDTH, HEIGHT = 132, 26
ACROSS, DOWN = 164, 36
#: The most characters that fit into a node.
LONGEST = 19


@dataclass(frozen=True)
class Node:
    context: Context
    url: str
    x: int
    y: int

    @property
    def kind(self) -> str:
        if replay.is_fit(self.context):
            return "fit"
        return "image" if replay.is_per_image(self.context) else "set"

    @property
    def text(self) -> str:
        """The method, with what its name says of its parameters."""
        last = self.context.name.removesuffix(")").rpartition(" " if self.context.inputs else "(")[
            2
        ]
        said = self.context.settings and "(" not in last and ")" not in last
        inputs = {source.method for source in self.context.inputs.values()}
        text = f"{self.context.method} {last if said and last not in inputs else ''}".strip()
        return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    #: SVG paths.
    wires: list[str]
    width: int
    height: int


def lay_out(lineage: Mapping[str, Context], urls: Mapping[str, str]) -> Graph:
    """Each node stands one column after its last input, and as level with its inputs as it can."""
    sources = {
        key: [source.key for source in context.inputs.values() if source.key in lineage]
        for key, context in lineage.items()
    }
    depths: dict[str, int] = {}
    columns = defaultdict(list)
    for key in filter(lineage.__contains__, replay.lineage(lineage.values())):
        depths[key] = max((depths[source] + 1 for source in sources[key]), default=0)
        columns[depths[key]].append(key)
    nodes: dict[str, Node] = {}
    for depth in sorted(columns):
        level = {key: fmean([nodes[s].y for s in sources[key]] or [0]) for key in columns[depth]}
        free = 0
        for key in sorted(level, key=level.__getitem__):
            y = max(free, int(level[key]) // DOWN * DOWN)
            nodes[key], free = Node(lineage[key], urls.get(key, ""), depth * ACROSS, y), y + DOWN
    wires = [_wire(nodes[source], nodes[key]) for key in nodes for source in sources[key]]
    right, bottom = (max(getattr(node, axis) for node in nodes.values()) for axis in "xy")
    return Graph([*nodes.values()], wires, right + WIDTH + 4, bottom + DOWN)


def _wire(source: Node, target: Node) -> str:
    """One that skips a column sags between the rows, so as not to seem to touch a node."""
    x, y, end = source.x + WIDTH, source.y + HEIGHT // 2, target.y + HEIGHT // 2
    gap, lane = ACROSS - WIDTH, end + DOWN // 2
    if target.x - x == gap:
        return f"M{x} {y} {_bend(x, y, end)}"
    return f"M{x} {y} {_bend(x, y, lane)} H{target.x - gap} {_bend(target.x - gap, lane, end)}"


def _bend(x: int, y: int, end: int) -> str:
    middle = x + (ACROSS - WIDTH) // 2
    return f"C{middle} {y} {middle} {end} {x + ACROSS - WIDTH} {end}"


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
    return render(request, "workbench/features/start.html", context | held)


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
    return render(request, "workbench/features/sheet.html", context)


@for_developers
@require_safe
def run(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "workbench/features/run.html", runs.run_page(request, pk))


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
        return redirect(static("workbench/features/missing.svg"))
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
