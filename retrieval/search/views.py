"""The query page."""

import io
from typing import IO, Any, cast

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods, require_safe
from rest_framework.exceptions import ValidationError

from features.codes import REGIONS, Level, describe
from features.engine.executor import StepFailed
from features.imaging import UnreadableImage
from features.imaging.pictures import jpeg, png
from features.phantoms import phantom
from retrieval.accounts.models import User
from retrieval.archive.categories import code_table
from retrieval.archive.choosing import chosen_collection
from retrieval.archive.models import Collection, Image
from retrieval.archive.pictures import briefly_cached
from retrieval.archive.tree import tree_of
from retrieval.pipeline.experiments import current_default, visible
from retrieval.pipeline.searcher import EmptyCollection, Preparing
from retrieval.search.examples import Example, read_upload
from retrieval.search.finding import Result, find_neighbours
from retrieval.search.models import Query
from retrieval.search.options import MOST_NEIGHBOURS, Options, reasons

PAGE = 24
BARS = 5
TURNS = ("", "turned left", "turned upside down", "turned right")
#: The demo collection's seeds are all lower, so the samples are new to it.
SAMPLE_SEED = 10_000


@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest) -> HttpResponse:
    """The page without an example, or with an archive image as its example."""
    if request.method == "POST":
        return _upload(request)
    if not (pk := request.GET.get("image")):
        return _page(request, None)
    images = Image.objects.visible_to(request).select_related("collection")
    image = get_object_or_404(images, pk=pk if pk.isdecimal() and len(pk) < 18 else 0)
    return _page(request, Example(image), image.collection.name)


@require_safe
def result(request: HttpRequest, pk: int) -> HttpResponse:
    return _page(request, Example(_own(request, pk)))


@require_safe
@briefly_cached
def picture(request: HttpRequest, pk: int) -> HttpResponse:
    return HttpResponse(jpeg(Example(_own(request, pk)).picture, 1024), content_type="image/jpeg")


@require_safe
@briefly_cached
def sample(request: HttpRequest, region: str) -> HttpResponse:
    return HttpResponse(_sample(region), content_type="image/png")


def _own(request: HttpRequest, pk: int) -> Query:
    if query := Query.objects.visible_to(request).filter(pk=pk).first():
        return query
    raise Http404("There is no such query. An upload is deleted after a day.")


def _sample(region: str) -> bytes:
    if region not in REGIONS:
        raise Http404("There is no such sample.")
    return png(phantom(region, SAMPLE_SEED).pixels)


def _upload(request: HttpRequest) -> HttpResponse:
    kept = {
        name: request.GET[name]
        for name in ("collection", "experiment", "level")
        if request.GET.get(name)
    }
    file: IO[Any] | None = request.FILES.get("image")
    if region := request.POST.get("sample"):
        file = io.BytesIO(_sample(region))
    try:
        query = read_upload(file or io.BytesIO(), cast(User, request.user))
    except UnreadableImage as error:
        messages.error(request, str(error))
        return redirect(f"{request.path}?{urlencode(kept)}")
    query.save()
    return redirect(f"{query.get_absolute_url()}?{urlencode(kept)}")


def _page(request: HttpRequest, example: Example | None, home: str = "") -> HttpResponse:
    collection, collections = chosen_collection(request, request.GET.get("collection") or home)
    context: dict[str, Any] = {"collection": collection, "collections": collections}
    status = 200
    if collection:
        context |= _controls(request, collection)
    if collection and example:
        context["image" if isinstance(example.source, Image) else "query"] = example.source
        try:
            options = Options.read(collection, {"k": PAGE} | request.GET.dict(), request)
            context |= _shown(find_neighbours(example, options, request))
        except Preparing as preparing:
            context["job"] = preparing.job
        except ValidationError as error:
            context["problem"], status = reasons(error), 400
        except (EmptyCollection, StepFailed, UnreadableImage) as error:
            context["problem"] = str(error)
    return render(request, "search/query.html", context, status=status)


def _controls(request: HttpRequest, collection: Collection) -> dict[str, Any]:
    tree = tree_of(collection)
    return {
        "tree": tree,
        "lines": tree.lines(code_table()),
        "experiments": [each for each in visible(request) if not each.obstacle],
        "default_experiment": current_default(collection),
        "levels": list(Level),
        "samples": REGIONS if collection.synthetic else (),
    }


def _shown(result: Result) -> dict[str, Any]:
    options, bars = result.options, result.posteriors[:BARS]
    bars = [posterior for posterior in bars if posterior.probability >= 0.005] or bars[:1]
    more = min(options.k + PAGE, MOST_NEIGHBOURS)
    return {
        "result": result,
        "copies": [neighbour for neighbour in result.neighbours if neighbour.same_image],
        "others": [neighbour for neighbour in result.neighbours if not neighbour.same_image],
        "bars": bars,
        "rest": result.posteriors[len(bars) :],
        "turning": " and ".join(
            filter(None, [TURNS[result.turn % 4], "inverted" * (result.turn > 3)])
        ),
        "code_name": result.code and describe(result.code, table=code_table()),
        "more": more if options.k < min(more, result.candidates) else None,
    }
