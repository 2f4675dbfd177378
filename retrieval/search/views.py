"""The query page, and the page of a user's preferences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe
from rest_framework.exceptions import ValidationError

from features.codes import REGIONS, Level, describe
from features.imaging import UnreadableImage
from features.imaging.pictures import jpeg
from retrieval.accounts.models import User
from retrieval.archive.categories import code_table
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import Collection, Image
from retrieval.archive.tree import tree_of
from retrieval.archive.views import briefly_cached
from retrieval.core.requests import page_of
from retrieval.pipeline.experiments import current_default, visible
from retrieval.pipeline.jobs import why_missing
from retrieval.pipeline.searcher import Preparing
from retrieval.search import refinement, saved_queries
from retrieval.search.batches import MOST_FILES
from retrieval.search.exports import export, likelihood_cells
from retrieval.search.filters import FILTERS
from retrieval.search.forms import FILTER_OPTIONS, MOST_NEIGHBOURS
from retrieval.search.models import Query, TeachingSet
from retrieval.search.pages import from_archive, new_query, page_search, preferred, sample_file
from retrieval.search.panel import groups_of, panel_of
from retrieval.search.queries import Example, stored, with_options
from retrieval.search.serializers import reasons
from retrieval.search.services import FAILURES, Result, find

MOST_RESULTS = 200
#: The button More adds this many neighbours.
MORE = 24
BARS = 5
TURNS = {90: "turned left", 180: "turned upside down", 270: "turned right"}


@dataclass(frozen=True)
class Outline:
    box: list[float]
    width: int
    height: int

    @property
    def rectangle(self) -> dict[str, str]:
        """The attributes of an SVG rectangle."""
        left, top, right, bottom = self.box
        sides = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        return {name: f"{share:.2%}" for name, share in sides.items()}


def outlines(boxes: Mapping[int, list[float]]) -> dict[int, Outline]:
    """By image id."""
    sizes = Image.objects.filter(pk__in=boxes).values_list("pk", "width", "height")
    return {pk: Outline(boxes[pk], width, height) for pk, width, height in sizes}


class PreferencesForm(forms.ModelForm):
    experiment = forms.ChoiceField(required=False, help_text="For new searches.")
    result_count = forms.IntegerField(
        label="Number of results", min_value=1, max_value=MOST_RESULTS
    )

    class Meta:
        model = User
        fields = ["experiment", "result_count", "thumbnail_size", "theme"]


@require_http_methods(["GET", "HEAD", "POST"])
def preferences(request: HttpRequest) -> HttpResponse:
    user = User.objects.get(pk=cast(User, request.user).pk)
    form = PreferencesForm(request.POST or None, instance=user)
    names = [(each.name, each.name) for each in visible(request) if not each.obstacle]
    cast(forms.ChoiceField, form.fields["experiment"]).choices = [
        ("", "the collection's own"),
        *names,
    ]
    if not form.is_valid():
        return render(request, "search/preferences.html", {"form": form})
    user.save(update_fields=form.Meta.fields)
    messages.success(request, "Your preferences are saved.")
    return redirect("preferences")


@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest) -> HttpResponseBase:
    """The page without an example, or with an archive image as its example."""
    if request.GET.get("image"):
        return _step(request, from_archive(request, request.GET.dict()))
    if request.method == "POST":
        return _upload(request)
    collection, collections = chosen_collection(request)
    context = _controls(request, collection, collections, request.GET.dict())
    return render(request, "search/query.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def result(request: HttpRequest, pk: int) -> HttpResponseBase:
    return _step(request, stored(request, pk))


@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    page = page_of(request, saved_queries.listed(request), 48)
    return render(request, "search/queries.html", {"page": page})


@require_safe
@briefly_cached
def picture(request: HttpRequest, pk: int) -> HttpResponse:
    if not (query := stored(request, pk)).digest:
        raise Http404("This step has no picture of its own.")
    side = 320 if "small" in request.GET else 1024
    return HttpResponse(jpeg(Example(query).picture, side), content_type="image/jpeg")


@require_safe
@briefly_cached
def sample(request: HttpRequest, region: str) -> HttpResponse:
    return HttpResponse(sample_file(region), content_type="image/png")


def _upload(request: HttpRequest) -> HttpResponse:
    try:
        return redirect(refinement.address(request, new_query(request)))
    except (ValidationError, UnreadableImage) as error:
        messages.error(request, reasons(error))
    return redirect(request.get_full_path())


def _step(request: HttpRequest, query: Query) -> HttpResponseBase:
    if request.method == "POST":
        return refinement.act(request, query)
    context, status = _outcome(request, query)
    if "result" in context and "as" in request.GET:
        return _export(request, query, context)
    spec, (default, collections) = (
        with_options(query.spec, request.GET),
        chosen_collection(request, ""),
    )
    named = (each for each in collections if each.name == spec["options"]["collection"])
    context |= _controls(request, next(named, default), collections, spec["options"])
    context |= refinement.history_of(request, query) | {
        "query": query,
        "combined": bool(spec["operands"]),
    }
    context["sets"] = TeachingSet.objects.filter(owner=request.user.pk)
    return render(request, "search/query.html", context, status=status)


def _outcome(request: HttpRequest, query: Query) -> tuple[dict[str, Any], int]:
    """The result or what stands in its way, and the page's status."""
    context: dict[str, Any] = {}
    try:
        search = page_search(request, query, request.GET.dict())
        context = {"examples": [(each, 0) for each in search.all_examples], "search": search}
        return context | _shown(find(search, request, suggest=True)), 200
    except Preparing as preparing:
        return context | {"job": preparing.job}, 200
    except ValidationError as error:
        return {"problem": reasons(error)}, 400
    except Http404:
        problem = "Its collection is gone or not open to you. Choose another under Options."
        return {"problem": problem}, 404
    except FAILURES as error:
        return context | {"problem": str(error)}, 200


def _export(request: HttpRequest, query: Query, context: dict[str, Any]) -> HttpResponseBase:
    neighbours = context["result"].neighbours
    extra = {n.card.id: {"score": round(n.score, 4), "rating": n.rating} for n in neighbours}
    if about := context["result"].about:
        for group in context["groups"]:
            side = f"with {about}" if group.present else f"without {about}"
            for neighbour, _, shapes in group.tiles:
                extra[neighbour.card.id] |= {"compared": side, "shapes": shapes}
    cells = likelihood_cells(context["result"].likelihoods.shown, "query ")
    extra = {pk: own | cells for pk, own in extra.items()}
    columns = ["compared", *cells] if about else [*cells]
    title = str(Query.objects.only("name").get(pk=query.first)) if query.pk else "Similar images"
    return export(request, title, [n.card for n in neighbours], extra, columns, **context)


def _controls(
    request: HttpRequest,
    collection: Collection | None,
    collections: list[Collection],
    chosen: dict[str, Any],
) -> dict[str, Any]:
    if collection is None:
        return {}
    usual = preferred(request, {}).get("experiment") or current_default(collection).name
    return {
        "collection": collection,
        "collections": collections,
        "chosen": dict.fromkeys(("experiment", "level"), "") | chosen,
        "tree": tree_of(collection),
        "filter_controls": lambda: [
            each for kind in FILTERS for each in kind.controls(collection, chosen).items()
        ],
        "experiments": [each for each in visible(request) if not each.obstacle],
        "default_experiment": usual,
        "missing_encoder": why_missing,
        "levels": list(Level),
        "samples": REGIONS if collection.synthetic else (),
        "most_files": MOST_FILES,
    }


def _shown(result: Result) -> dict[str, Any]:
    search, k, bars = result.search, result.search.options["k"], result.posteriors[:BARS]
    bars = [posterior for posterior in bars if posterior.probability >= 0.005] or bars[:1]
    places = outlines({n.card.id: n.box for n in result.neighbours if n.box})
    turning = [TURNS.get(result.rotation), "inverted" if result.inverted else None]
    more = min(k + MORE, MOST_NEIGHBOURS)
    others = [n for n in result.neighbours if not n.same_image]
    return panel_of(result) | {
        "result": result,
        "drawn": (box := search.box) and Outline(box, *result.examples[0][0].size),
        "examples": result.examples,
        "filters": list(map(str, search.filters)),
        "filter_names": list(FILTER_OPTIONS),
        "notches": (-1, -0.5, 0, 0.5, 1),
        "copies": [neighbour for neighbour in result.neighbours if neighbour.same_image],
        "others": others,
        "groups": groups_of(result.about, others, places),
        "bars": bars,
        "rest": [(p.name, round(100 * p.probability)) for p in result.posteriors[len(bars) :]],
        "turning": " and ".join(filter(None, turning)),
        "code_name": result.code and describe(result.code, table=code_table()),
        "more": more if k < more and _has_more(result) else None,
    }


def _has_more(result: Result) -> bool:
    k, sides = result.search.options["k"], [each.present for each in result.neighbours]
    full = not result.about or 2 * max(sides.count(True), sides.count(False)) >= k
    return full and len(sides) < result.candidates
