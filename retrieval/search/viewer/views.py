"""The viewer, for a result or for one image of the archive."""

import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe
from rest_framework.exceptions import ValidationError

from features.imaging import UnreadableImage
from features.imaging.depth import DeepPicture, read_deep
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, requires
from retrieval.archive import files
from retrieval.archive.cards import address, cards, findings_context, shown_version
from retrieval.archive.decoding import decoders, from_original
from retrieval.archive.images import set_held
from retrieval.archive.models import Image
from retrieval.archive.views import cached_by_version
from retrieval.core.requests import id_in
from retrieval.pipeline.searcher import Preparing
from retrieval.search.coarse import same_upload
from retrieval.search.models import Query
from retrieval.search.pages import result_at
from retrieval.search.queries import Example, read_upload
from retrieval.search.services import FAILURES, Result
from retrieval.search.sets import sets_for
from retrieval.search.viewer.explanation import explain, in_words, posteriors_of
from retrieval.search.viewer.masks import BadMasks, set_masks


def pixels_response(picture: DeepPicture) -> HttpResponse:
    """The length of a JSON header, that header, and the values row by row, all little-endian."""
    height, width = picture.values.shape
    white = max(int(picture.values.max()), 255)
    described = {"width": width, "height": height, "white": white, "bits": picture.bits}
    header = json.dumps(described | {"window": picture.window, "curve": picture.curve}).encode()
    header += b" " * (len(header) % 2)  # A browser reads 16-bit values only from an even offset.
    values = picture.values.astype("<u2" if white > 255 else "u1", copy=False)
    parts = [struct.pack("<I", len(header)), header, values.tobytes()]
    return HttpResponse(b"".join(parts), content_type="application/octet-stream")


def has_link(image: Image) -> bool:
    return bool(settings.IRMA_STUDY_URL and image.study)


def study_url(image: Image) -> str:
    """Blank if there is none. The database has only a hash of the UID, so the file is read.

    Raises UnreadableImage or FileNotFoundError.
    """
    from features.imaging.dicom import study_uid  # pydicom is slow to import.

    if not has_link(image):
        return ""
    data = files.read(files.original_name(image.checksum))
    uid = decoders().call(study_uid, data, max_pixels=settings.IRMA_MAX_PIXELS)
    return uid and str(settings.IRMA_STUDY_URL).replace("{study_uid}", uid)


SIDES = ("left", "top", "right", "bottom")


@require_safe
def viewer(request: HttpRequest) -> HttpResponse:
    """``at`` is an image's id, and ``result`` the address of a result to show it in.

    With ``set``, a teaching set's id, it is shown among that set's images.
    """
    if "set" in request.GET:
        return _in_set(request)
    if "result" not in request.GET:
        return _alone(request, chosen_image(request))
    example, result = chosen_result(request)
    at = id_in(request.GET.get("at", ""))
    strip = _strip(request, result, at)
    if at is not None and at not in strip:
        messages.warning(request, "That image is gone, or not open to you.")
    first_match = next((pk for pk, stop in strip.items() if stop["rank"] == 1), None)
    place = result.likelihoods.shown_box(result.about)
    context = {
        "back": request.GET["result"],
        "result": result,
        "turn": result.turn,
        "at": at if at in strip else first_match,
        "box": _sides(result.search.box or place),
        "looks": place and not result.search.box,
        "strip": list(strip.values()),
        "notches": (-1, -0.5, 0, 0.5, 1),
    }
    context |= first_pane(request, example.source)
    return render(request, "search/viewer/result.html", context)


@require_safe
def about(request: HttpRequest) -> HttpResponse:
    """The side panel for one neighbour, or for one image of a teaching set."""
    if "set" in request.GET:
        context = panel_context(request, chosen_image(request))
        return render(request, "search/viewer/_about.html", context)
    image, (_, result) = chosen_image(request), chosen_result(request)
    why = explain(result, image.pk)
    context = panel_context(request, image) | {"why": why, "field": json.dumps(why["field"])}
    context |= in_words(why["shares"]) | {"is_copy": image.pk in result.copies}
    return render(request, "search/viewer/_about.html", context)


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def masks(request: HttpRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image, pk=pk)
    if request.method == "POST":
        try:
            mask(request, image, _posted_boxes(request), request.POST.get("seen"))
        except BadMasks as error:
            messages.error(request, str(error))
            return redirect(request.path)
        if "release" in request.POST:
            set_held(image, False)
        messages.success(request, "The masks are saved.")
        return redirect(image)
    boxes = [_percentages(box) for box in image.masks]
    return _alone(request, image, masking=True, boxes=boxes, new_box=_percentages([0, 0, 0.3, 0.1]))


@require_safe
def image_pixels(request: HttpRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image.objects.visible_to(request), pk=pk)
    with _original():
        response = pixels_response(from_original(image, read_deep))
    return cached_by_version(request, response, image.digest)


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def query_pixels(request: HttpRequest, pk: int) -> HttpResponse:
    """An upload as it is kept; or at full depth from its file, which is sent again and not kept."""
    query = get_object_or_404(Query.objects.visible_to(request).exclude(digest=""), pk=pk)
    if not (file := request.FILES.get("image")):
        return pixels_response(DeepPicture(Example(query).picture))
    with _original():
        if not same_upload(read_upload(file, None), query):
            raise Http404("That file holds another picture than the query.")
        file.seek(0)
        deep = decoders().call(read_deep, file.read(), max_pixels=settings.IRMA_MAX_PIXELS)
    return pixels_response(deep)


@require_safe
@never_cache
def study(request: HttpRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image.objects.visible_to(request), pk=pk)
    with _original():
        if not (url := study_url(image)):
            raise Http404("There is no link to this image's study.")
    audit.record(request, "open study", image=pk)
    return redirect(url)


def mask(request: HttpRequest, image: Image, boxes: list[list[float]], seen: str | None) -> None:
    """Raises BadMasks or Outdated."""
    with _original():
        set_masks(image, boxes, seen)
    audit.record(request, "mask", image=image.pk, boxes=len(boxes))


def chosen_image(request: HttpRequest) -> Image:
    at = id_in(request.GET.get("at", ""))
    return get_object_or_404(Image.objects.visible_to(request), pk=at)


def result_address(request: HttpRequest) -> str:
    """Pages link back to it, so it must not lead to another site."""
    url = request.GET.get("result", "")
    if not url_has_allowed_host_and_scheme(url, None):
        raise Http404("That is not the address of a result.")
    return url


def chosen_result(request: HttpRequest) -> tuple[Example, Result]:
    url = result_address(request)
    try:
        return result_at(request, url)
    except (ValidationError, Preparing, *FAILURES):
        raise Http404("That result cannot be shown now. Its own page says why.") from None


@contextmanager
def _original() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, UnreadableImage):
        raise Http404("The original cannot be read.") from None


def _alone(request: HttpRequest, image: Image, **more: Any) -> HttpResponse:
    context = {"back": image.get_absolute_url()} | first_pane(request, image) | more
    return render(request, "search/viewer/viewer.html", context)


def _in_set(request: HttpRequest) -> HttpResponse:
    chosen = get_object_or_404(sets_for(request), pk=id_in(request.GET["set"]))
    images, shown = Image.objects.only("digest").in_bulk(chosen.shown), cards(chosen.shown, request)
    strip = [picture_urls(images[pk]) | {"card": card} for pk, card in shown.items()]
    if not strip:
        return redirect(chosen)
    context = {"set": chosen, "back": chosen.get_absolute_url(), "strip": strip}
    context["at"] = id_in(request.GET.get("at", ""))
    return render(request, "search/viewer/set.html", context)


def _strip(request: HttpRequest, result: Result, at: int | None) -> dict[int, dict[str, Any]]:
    """The neighbours by id, and after them the other images that may be put beside the query."""
    neighbours = {neighbour.card.id: neighbour for neighbour in result.neighbours}
    ranks = {
        pk: n for n, pk in enumerate((p for p in neighbours if not neighbours[p].same_image), 1)
    }
    voters = [pk for posterior in posteriors_of(result) for pk in posterior["carriers"]]
    ids = list(dict.fromkeys([*neighbours, *voters, at or 0]))
    images = Image.objects.visible_to(request).only("digest", "collection").in_bulk(ids)
    shown = {pk: neighbour.card for pk, neighbour in neighbours.items()}
    shown |= cards([pk for pk in ids if pk in images and pk not in shown], request)
    return {
        pk: picture_urls(images[pk])
        | {
            "card": card,
            "neighbour": neighbour,
            "rank": ranks.get(pk, "=" if neighbour else "+"),
            "box": _sides(neighbour.box if neighbour else None),
            "rating": result.search.ratings.get(pk, 0),
            "rateable": pk in ranks
            or (not neighbour and images[pk].collection_id == result.search.collection.pk),
        }
        for pk, card in shown.items()
        if pk in images
        for neighbour in [neighbours.get(pk)]
    }


def first_pane(request: HttpRequest, source: Query | Image) -> dict[str, Any]:
    case = case_context(request, source) if isinstance(source, Image) else {}
    return {"first": picture_urls(source)} | case


def picture_urls(source: Query | Image) -> dict[str, str]:
    if isinstance(source, Image):
        names, version = ("thumbnail", "image-pixels"), f"v={source.version}"
    else:
        names, version = ("query-picture", "query-pixels"), ""
    preview, pixels = (address(source.pk, name) + (version and f"?{version}") for name in names)
    return {"preview": preview, "pixels": pixels, "version": version}


def _sides(box: Sequence[float] | None) -> str:
    return ",".join(map(str, box or ()))


def case_context(request: HttpRequest, image: Image) -> dict[str, Any]:
    if not (card := cards([image.pk], request).get(image.pk)):
        raise Http404("The image has just been deleted.")
    return {"image": image, "card": card, "has_study_link": has_link(image)} | findings_context(
        image
    )


def panel_context(request: HttpRequest, image: Image) -> dict[str, Any]:
    """For a panel that is fetched later than its page. ``v`` is the version that the page shows."""
    shown = shown_version(request, image)
    former = {} if shown == image.version else {"drawn": [], "shown_version": shown}
    return case_context(request, image) | former


def _posted_boxes(request: HttpRequest) -> list[list[float]]:
    try:
        rows = zip(*map(request.POST.getlist, SIDES), strict=True)
        return [[float(percent) / 100 for percent in row] for row in rows]
    except ValueError:
        raise BadMasks("A mask is four numbers from 0 to 100.") from None


def _percentages(box: list[float]) -> dict[str, str]:
    return {side: f"{100 * value:g}" for side, value in zip(SIDES, box, strict=True)}
