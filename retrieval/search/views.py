"""The query page, and the page of a user's preferences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import quote

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe
from rest_framework.exceptions import ValidationError

from features.codes import REGIONS, Level
from features.imaging import UnreadableImage
from features.imaging.pictures import jpeg
from retrieval.accounts.models import User
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import Collection, Image
from retrieval.archive.tree import tree_of
from retrieval.archive.views import briefly_cached
from retrieval.core.requests import page_of
from retrieval.pipeline.experiments import visible
from retrieval.pipeline.jobs import why_missing
from retrieval.pipeline.searcher import NotIndexed, Preparing
from retrieval.search import refinement, saved_queries, tools
from retrieval.search.batches import MOST_FILES
from retrieval.search.certainty import safer_answer
from retrieval.search.exports import export, likelihood_cells
from retrieval.search.forms import MOST_NEIGHBOURS
from retrieval.search.models import Query
from retrieval.search.modes import modes_of
from retrieval.search.pages import (
    from_archive,
    is_preferable,
    new_query,
    page_search,
    sample_file,
    usual_experiment,
)
from retrieval.search.panel import groups_of, panel_of
from retrieval.search.queries import Example, stored, with_options
from retrieval.search.serializers import plain_reasons, turn_in_words
from retrieval.search.services import FAILURES, LEAST, Result, find

MOST_RESULTS = 200
#: The button More adds this many neighbours.
MORE = 24
BARS = 5


@dataclass(frozen=True)
class DrawnBox:
    box: list[float]
    width: int
    height: int

    @property
    def rectangle(self) -> dict[str, str]:
        """The attributes of an SVG rectangle."""
        left, top, right, bottom = self.box
        sides = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        return {name: f"{share:.2%}" for name, share in sides.items()}


def outlines(boxes: Mapping[int, list[float]]) -> dict[int, DrawnBox]:
    """By image id."""
    sizes = Image.objects.filter(pk__in=boxes).values_list("pk", "width", "height")
    return {pk: DrawnBox(boxes[pk], width, height) for pk, width, height in sizes}


class PreferencesForm(forms.ModelForm):
    experiment = forms.ChoiceField(
        label="Compare by", required=False, help_text="It applies to your new searches."
    )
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
    names = [(each.name, each.name) for each in visible(request) if is_preferable(each)]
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
    if collection is None:
        return render(request, "search/query.html")
    chosen = {name: request.GET.get(name, "") for name in ("experiment", "level")}
    context = tools.choices(request, collection) | {
        "collection": collection,
        "collections": collections,
        "chosen": chosen,
        "upload": _upload_address(request, collection, **chosen),
        "tree": tree_of(collection),
        "missing_encoder": why_missing,
        "samples": REGIONS if collection.synthetic else (),
    }
    return render(request, "search/query.html", context | {"most_files": MOST_FILES})


@require_http_methods(["GET", "HEAD", "POST"])
def result(request: HttpRequest, pk: int) -> HttpResponseBase:
    return _step(request, stored(request, pk))


@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    words = request.GET.get("words", "").strip()
    page = page_of(request, saved_queries.listed(request, words), 48)
    return render(request, "search/queries.html", {"page": page, "words": words})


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
        messages.error(request, plain_reasons(error))
    return redirect(request.get_full_path())


def _step(request: HttpRequest, query: Query) -> HttpResponseBase:
    if request.method == "POST":
        return refinement.act(request, query)
    context, status = _outcome(request, query)
    options, search = with_options(query.spec, request.GET)["options"], context.get("search")
    collection = search.collection if search else tools.searched_collection(request, options)[0]
    if collection:
        usual = usual_experiment(request, collection)
        # The next file is compared in the same way, unless that is by region.
        is_carried = search and not search.experiment.plan.by_region
        experiment = search.experiment.name if search and is_carried else usual
        context["upload"] = _upload_address(
            request, collection, "" if experiment == usual else experiment, options.get("level", "")
        )
        # The developers' switch is slow to fill, so a plain search has only a link to it.
        context["shows_switch"] = "context" in request.GET or experiment != usual
        context["modes"] = modes_of(search, usual) if search else []
    if "result" in context and "as" in request.GET:
        return _export(request, query, context)
    context |= refinement.history_of(request, query)
    context |= {
        "tools": tools.offered(context["owned"]),
        "query": query,
        "collection": collection,
        "chosen": options,
        "combined": bool(query.asked["operands"]),
        "most_files": MOST_FILES,
        "here": quote(request.get_full_path(), safe=""),
    }
    return render(request, "search/query.html", context, status=status)


def _upload_address(
    request: HttpRequest, collection: Collection, experiment: str, level: str
) -> str:
    given = {"collection": collection.name, "experiment": experiment, "level": level}
    given["context"] = request.GET.get("context", "")
    return reverse("query", query={name: value for name, value in given.items() if value})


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
        return {"problem": plain_reasons(error)}, 400
    except Http404:
        problem = "Its collection is gone or not open to you. Choose another under Options."
        return {"problem": problem}, 404
    except NotIndexed:
        problem = "Search by region is off in this collection. An admin can turn it on."
        return context | {"problem": problem}, 200
    except FAILURES as error:
        return context | {"problem": str(error)}, 200


def _export(request: HttpRequest, query: Query, context: dict[str, Any]) -> HttpResponseBase:
    neighbours = context["result"].neighbours
    extra = {n.card.id: {"score": round(n.score, 4), "rating": n.rating} for n in neighbours}
    about = context["result"].about
    for group in context["groups"]:
        side = f"with {about}" if group.present else f"without {about}"
        for neighbour, outline, shapes in group.tiles:
            drawn = {"compared": side if about else "", "outline": outline, "shapes": shapes}
            extra[neighbour.card.id] |= drawn
    boxes = {n.card.id: ",".join(f"{side:.3f}" for side in n.box) for n in neighbours if n.box}
    cells = likelihood_cells(context["result"].likelihoods.shown, "query ")
    extra = {pk: own | cells | {"box": boxes.get(pk)} for pk, own in extra.items()}
    columns = [*(["box"] if boxes else []), *(["compared"] if about else []), *cells]
    title = str(Query.objects.only("name").get(pk=query.first)) if query.pk else "Similar images"
    return export(request, title, [n.card for n in neighbours], extra, columns, **context)


def _shown(result: Result) -> dict[str, Any]:
    search, k, bars = result.search, result.search.options["k"], result.posteriors[:BARS]
    bars = [posterior for posterior in bars if posterior.probability >= LEAST] or bars[:1]
    boxes = {n.card.id: n.box for n in result.neighbours if n.box}
    more = min(k + MORE, MOST_NEIGHBOURS)
    others = [n for n in result.neighbours if not n.same_image]
    return panel_of(result) | {
        "result": result,
        "drawn": (box := search.box) and DrawnBox(box, *result.examples[0][0].size),
        "examples": result.examples,
        "filters": list(dict.fromkeys(str(each) for part in search.parts for each in part.filters)),
        "copies": [neighbour for neighbour in result.neighbours if neighbour.same_image],
        "others": others,
        "own_films": 0 if search.same_patient else sum(each.same_patient for each in others),
        "groups": groups_of(result.about, others, outlines(boxes) if boxes else {}),
        "bars": bars,
        "rest": [each for each in result.posteriors[len(bars) :] if each.probability >= LEAST],
        "safer": safer_answer(result.posteriors) if search.level is Level.LABEL else "",
        "turning": turn_in_words(result.rotation, result.inverted),
        "more": more if k < more and _has_more(result) else None,
    }


def _has_more(result: Result) -> bool:
    k, sides = result.search.options["k"], [each.present for each in result.neighbours]
    full = not result.about or 2 * max(sides.count(True), sides.count(False)) >= k
    return full and len(sides) < result.candidates
