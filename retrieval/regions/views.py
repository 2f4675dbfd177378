"""The pages of regions: the index, prototypes and names, and the marker of the query page."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from django.contrib import messages
from django.db.models import Count, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh
from rest_framework.exceptions import ValidationError

from features.engine.methods import Unavailable
from features.regions.blobs import Blob
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, requires
from retrieval.archive.cards import cards, shown_version
from retrieval.archive.categories import code_table, readable
from retrieval.archive.collections import chosen_collection, collection_of
from retrieval.archive.models import Category, Collection, Image
from retrieval.core.requests import id_in, page_of, validated
from retrieval.pipeline.searcher import Preparing
from retrieval.regions import index as indexing
from retrieval.regions import places as naming
from retrieval.regions.api import NamingSerializer, PickSerializer
from retrieval.regions.index import Indexed
from retrieval.regions.models import Name, Place
from retrieval.regions.places import PlaceSearchSerializer, places_named
from retrieval.search.fields import sides_of
from retrieval.search.queries import Example, stored
from retrieval.search.serializers import plain_reasons
from retrieval.search.services import FAILURES
from retrieval.search.views import outlines

SCALES = {1: "large", 2: "medium", 3: "small"}


def marker_of(index: Indexed, example: Example) -> dict[str, Any]:
    """The context of regions/_marker.html."""
    source, size = example.source, np.array(example.size)
    named = list(source.places.select_related("name")) if isinstance(source, Image) else []
    # The larger blobs lie underneath, so that each can be clicked.
    blobs = sorted(index.blobs(example)[1:], key=lambda blob: -blob.across * blob.down)
    return {
        "picture": example.picture_url,
        "seen": example.image.version if example.image else "",
        "frame": "0 0 {} {}".format(*size),
        "scales": SCALES.values(),
        "blobs": [_shape(blob, size) for blob in blobs],
        "named": named,
    }


def _shape(blob: Blob, size: Any) -> dict[str, str]:
    return {
        "scale": SCALES[blob.scale],
        "box": ",".join(f"{side:.3f}" for side in blob.box),
        "points": " ".join(f"{x:.1f},{y:.1f}" for x, y in blob.outline() * size),
    }


PAGE = 48


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    collection, collections = chosen_collection(request)
    context: dict[str, Any] = {"collection": collection, "collections": collections}
    if collection and (obstacle := indexing.experiment().obstacle):
        context["problem"] = obstacle
    elif collection and not indexing.is_on(collection):
        context |= {"off": True, "job": indexing.last_job(collection)}
    elif collection:
        context |= _or_why_not(lambda: _catalogue(request, collection)) | {"on": True}
    return render(request, "regions/overview.html", context)


@requires(Role.ADMIN)
@require_safe
def cost(request: HttpRequest) -> HttpResponse:
    collection = collection_of(request)
    context = _or_why_not(lambda: {"cost": indexing.cost(collection)})
    return render(request, "regions/_cost.html", context | {"collection": collection})


@requires(Role.ADMIN)
@require_POST
def switch(request: HttpRequest) -> HttpResponse:
    collection = collection_of(request)
    if "off" in request.POST:
        indexing.turn_off(collection)
    else:
        _act(request, lambda: indexing.turn_on(collection, cast(User, request.user)))
    return redirect(f"{reverse('regions')}?{urlencode({'collection': collection.name})}")


@require_safe
def category(request: HttpRequest, pk: int) -> HttpResponse:
    visible = Category.objects.filter(collection__in=Collection.objects.visible_to(request))
    found = get_object_or_404(visible.select_related("collection"), pk=pk)
    context = {"category": found, "title": readable(found, code_table())}
    return render(
        request, "regions/category.html", context | _or_why_not(lambda: _of(request, found))
    )


@requires(Role.ADMIN)
@require_POST
def change(request: HttpRequest, pk: int) -> HttpResponse:
    found, posted = get_object_or_404(Category, pk=pk), request.POST

    def act() -> None:
        if "image" in posted:
            naming.pick_prototype(found, validated(PickSerializer, posted)["image"])
        elif "remove" in posted:
            found.names.filter(key=posted["remove"]).delete()
        else:
            data = validated(NamingSerializer, posted)
            naming.name_place(found, data["name"], sides_of(data["box"]), data.get("seen"))

    _act(request, act)
    return redirect("region-category", pk)


@require_safe
def marker(request: HttpRequest, pk: int, upload: bool = False) -> HttpResponse:
    """The query page's panel for an archive image or an upload."""
    source = (
        stored(request, pk)
        if upload
        else get_object_or_404(Image.objects.visible_to(request), pk=pk)
    )
    if not source.digest:
        raise Http404("This step has no picture of its own.")
    if isinstance(source, Image) and shown_version(request, source) != source.version:
        messages.warning(request, "The picture has changed since you saw it.")
        return HttpResponseClientRefresh()
    collection = collection_of(request)
    context = {"collection": collection, "turn": (id_in(request.GET.get("turn", "")) or 0) % 8}
    if indexing.is_on(collection):
        context |= _or_why_not(lambda: marker_of(Indexed.of(collection), Example(source)))
    else:
        context["off"] = True
    return render(request, "regions/_panel.html", context)


def _catalogue(request: HttpRequest, collection: Collection) -> dict[str, Any]:
    """The places that are searched for, or else the prototypes."""
    names = Name.objects.filter(category__collection=collection)
    context: dict[str, Any] = {
        "names": names.values_list("text", flat=True).order_by("text").distinct()
    }
    wanted = validated(PlaceSearchSerializer, request.GET)
    if wanted["name"]:
        return context | _listed(request, places_named(collection, **wanted))
    index, table = Indexed.of(collection), code_table()
    sizes = dict(collection.categories.values_list("pk").annotate(Count("labels")))
    largest = sorted(index.prototypes().items(), key=lambda pair: -sizes.get(pair[0].pk, 0))
    page = page_of(request, largest, PAGE)
    cards = [(each, readable(each, table), image, sizes.get(each.pk)) for each, image in page]
    return context | {"page": page, "prototypes": cards}


def _of(request: HttpRequest, category: Category) -> dict[str, Any]:
    """A category's prototype, with its images or with one name's places."""
    index = Indexed.of(category.collection)
    if not (prototype := index.prototypes().get(category)):
        raise Http404("This category has no labelled images of its own.")
    names = list(category.names.all())
    context = marker_of(index, Example(Image.objects.get(pk=prototype))) | {
        "prototype": prototype,
        "picked": category in index.roster.picks,
        "names": names,
        "carrying": naming.carrying(category),
    }
    if shown := next((name for name in names if name.key == request.GET.get("name")), None):
        places = shown.places.filter(image__held=False).select_related("name__category")
        return context | {"shown": shown} | _listed(request, places)
    members = index.ids[index.roster.within([category.pk])].tolist()
    return context | {"page": page_of(request, members, PAGE)}


def _listed(request: HttpRequest, places: QuerySet[Place]) -> dict[str, Any]:
    page = page_of(request, places, PAGE)
    frames = outlines({place.image_id: place.box for place in page})
    found = cards(list(frames), request)
    shown = [
        (place, replace(frames[place.image_id], box=place.box), found[place.image_id])
        for place in page
        if place.image_id in found
    ]
    return {"page": page, "places": shown, "searched": True}


def _or_why_not(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What a page shows, or the ``job`` or ``problem`` that stands in its way."""
    try:
        return work()
    except Preparing as preparing:
        return {"job": preparing.job}
    except ValidationError as error:
        return {"problem": plain_reasons(error)}
    except (*FAILURES, Unavailable) as error:
        return {"problem": str(error)}


def _act(request: HttpRequest, action: Callable[[], object]) -> None:
    def work() -> dict[str, Any]:
        action()
        return {}

    if obstacle := _or_why_not(work):
        audit.refused(request)
        messages.error(request, obstacle.get("problem", "New images are being indexed. Try again."))
