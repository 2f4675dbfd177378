"""An image's page, and its thumbnail, picture and original."""

from io import BytesIO
from typing import Any

from django.contrib import messages
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.cache import patch_cache_control
from django.utils.http import urlencode
from django.views.decorators.cache import cache_control, never_cache
from django.views.decorators.http import require_POST, require_safe

from features.imaging import UnreadableImage
from features.imaging.pictures import jpeg
from retrieval.accounts import audit
from retrieval.accounts.middleware import refusal
from retrieval.accounts.roles import Role, has_role, requires
from retrieval.archive import files
from retrieval.archive.cards import cards, findings_context
from retrieval.archive.decoding import decode_original
from retrieval.archive.deletion import erase_images
from retrieval.archive.identity import with_copies
from retrieval.archive.images import set_held
from retrieval.archive.models import Image, picture_version

#: Long enough for Back and paging, and short enough for a withdrawn image to vanish soon.
CACHED_SECONDS = 600
briefly_cached = cache_control(private=True, max_age=CACHED_SECONDS)


def cached_by_version(request: HttpRequest, response: HttpResponse, digest: str) -> HttpResponse:
    """A browser may keep an image's picture only under an address whose ``v`` names that one."""
    named = request.GET.get("v") == picture_version(digest)
    patch_cache_control(response, private=True, max_age=CACHED_SECONDS if named else 0)
    return response


@require_safe
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image.objects.visible_to(request).select_related("collection"), pk=pk)
    context = {"image": image, "card": cards([pk], request)[pk]} | findings_context(image)
    if has_role(request, Role.ADMIN):
        context["its_copies"] = _and_copies(pk, [each.pk for each in with_copies([image])])
    return render(request, "archive/image.html", context)


@requires(Role.ADMIN)
@require_POST
def hold(request: HttpRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image, pk=pk)
    set_held(image, held := request.POST.get("held") == "true")
    audit.record(request, "hold" if held else "release", images=[pk])
    return redirect(image)


@requires(Role.ADMIN)
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    collection = get_object_or_404(Image, pk=pk).collection
    erased = erase_images(Image.objects.filter(pk=pk), request)
    messages.success(request, f"Image {pk} is deleted.{_and_copies(pk, erased)}")
    return redirect(f"{reverse('archive')}?{urlencode({'collection': collection.name})}")


def _and_copies(pk: int, ids: list[int]) -> str:
    others = [f"image {each}" for each in ids if each != pk]
    return f" Copies go with it: {', '.join(others)}." if others else ""


@require_safe
def thumbnail(request: HttpRequest, pk: int) -> HttpResponse:
    digests: Any = Image.objects.visible_to(request).values_list("digest", flat=True)
    digest = str(get_object_or_404(digests, pk=pk))
    try:
        data = files.read(files.thumbnail_name(digest))
    except FileNotFoundError:
        raise Http404("The thumbnail is missing from the storage.") from None
    return cached_by_version(request, HttpResponse(data, content_type="image/jpeg"), digest)


@require_safe
def picture(request: HttpRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image.objects.visible_to(request), pk=pk)
    try:
        pixels = decode_original(image).pixels
    except (FileNotFoundError, UnreadableImage):
        files.note_damage(image.checksum)
        raise Http404("The original cannot be read.") from None
    response = HttpResponse(jpeg(pixels, max(pixels.shape)), content_type="image/jpeg")
    return cached_by_version(request, response, image.digest)


@requires(Role.ADMIN)
@require_safe
@never_cache
def original(request: HttpRequest, pk: int) -> HttpResponseBase:
    image = get_object_or_404(Image, pk=pk)
    try:
        data = files.read_original(image.checksum)
    except files.DamagedOriginal as error:
        return refusal(request, 409, f"{error} The Status page says how to get it back.")
    return FileResponse(
        BytesIO(data),
        as_attachment=True,
        filename=" ".join(image.name.split()),
        content_type="application/octet-stream",
    )
