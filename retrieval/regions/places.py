"""Picks prototypes, names places on them, carries the names to other images, and finds them."""

from contextlib import suppress
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from features.regions.boxes import around, centres, sizes
from features.regions.identification import carry
from features.regions.registration import register_to
from retrieval.archive.changes import changing
from retrieval.archive.models import Category, Collection, Image
from retrieval.core.batching import chunks
from retrieval.core.versions import Outdated
from retrieval.jobs.models import Job
from retrieval.jobs.runner import resting, submit
from retrieval.pipeline.preparation import preparation_key
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.searcher import EmptyCollection, Preparing
from retrieval.regions.index import Indexed, experiment, is_on, submit_refit
from retrieval.regions.models import Name, Pick, Place
from retrieval.search.fields import SMALLEST_BOX, FiniteField

CHUNK = 200
#: A place that registration found always ranks below the place that a user marked.
SUREST = 0.99


class PlaceSearchSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(default="", max_length=100, help_text="Words of the name.")
    above = FiniteField(default=0, min_value=0, max_value=1, help_text="The least confidence.")


def places_named(collection: Collection, name: str, above: float) -> QuerySet[Place]:
    """The places whose name holds all of the words, surest first."""
    names = Name.objects.filter(category__collection=collection)
    for word in name.casefold().split():
        names = names.filter(key__contains=word)
    places = Place.objects.filter(name__in=names, confidence__gte=above, image__held=False)
    return places.select_related("name__category")


def pick_prototype(category: Category, image: int | None) -> None:
    """None returns to the statistical choice. Raises ValidationError, or as ``Indexed.of`` does."""
    if image is not None:
        roster = Indexed.of(category.collection).roster
        if image not in roster.images.ids[roster.within([category.pk])]:
            problem = f"Image {image} is not labelled with this category, or is not indexed yet."
            raise ValidationError({"image": [problem]})
    # The change log tells every process, whose roster holds the picks.
    with changing(category.collection) as touched:
        former = Pick.objects.filter(category=category)
        touched.update(former.values_list("image", flat=True))
        former.delete()
        if image is not None:
            Pick.objects.create(category=category, image_id=image)
            touched.add(image)


def name_place(
    category: Category, text: str, box: list[float], seen: str | None = None
) -> tuple[Name, Job]:
    """Name a box on the prototype, in place of any other of that name. The job carries it.

    ``seen`` is the ``Image.version`` that the box was drawn on. Raises ValidationError, Outdated,
    or as ``Indexed.of`` does.
    """
    if not (prototype := Indexed.of(category.collection).prototypes().get(category)):
        raise ValidationError({"category": ["It has no labelled images of its own."]})
    if seen and seen != Image.objects.only("digest").get(pk=prototype).version:
        raise Outdated(
            "The prototype has changed since you saw it, so nothing was saved. "
            "Look at it as it is now, and draw again."
        )
    text = " ".join(text.split())
    with transaction.atomic():
        category.names.filter(key=text.casefold()).delete()
        name = category.names.create(text=text, key=text.casefold())
        name.places.create(image_id=prototype, box=box, confidence=1)
    return name, _submit(name)


def carrying(category: Category) -> Job | None:
    """A job that is at work on one of the category's names."""
    keys = [_key(name) for name in category.names.all()]
    return next((job for job in Job.objects.filter(key__in=keys) if not job.finished), None)


def keep_up() -> None:
    """A chore: indexes new images where the search by region is on, and carries names to them."""
    for collection in filter(is_on, Collection.objects.all()):
        if resting(key=preparation_key(collection, experiment())):
            continue
        with suppress(Preparing, EmptyCollection):
            if Indexed.of(collection).has_lost_a_prototype():
                submit_refit(collection)
            names = Name.objects.filter(category__collection=collection)
            for name in names.filter(revision__lt=collection.revision):
                if not resting(key=_key(name)):
                    _submit(name)


def carry_name(name: int, progress: Progress) -> dict[str, Any]:
    """Starts from the place that was named or, if its image has gone, from the surest one."""
    if not (found := Name.objects.select_related("category__collection").filter(pk=name).first()):
        return {"carried": 0}
    collection, places = found.category.collection, found.places.all()
    try:
        index = Indexed.of(collection)
    except (Preparing, EmptyCollection):
        return {"carried": 0}  # The chore comes back to it.
    places.exclude(image__labels__category=found.category).delete()
    searchable, placed = set(index.ids.tolist()), set(places.values_list("image", flat=True))
    source = next((p for p in places.iterator() if p.image_id in searchable), None)
    members = found.category.labels.values_list("image", "likelihood") if source else []
    lacking = [(pk, share) for pk, share in members if pk in searchable and pk not in placed]
    for number, some in enumerate(chunks(lacking, CHUNK)):
        progress(number * CHUNK, len(lacking), "")
        _save([_carried(index, source, *member) for member in some])
    if not index.searcher.behind:
        Name.objects.filter(pk=name).update(revision=collection.revision)
    return {"carried": len(lacking)}


def _carried(index: Indexed, source: Any, image: int, likelihood: float) -> Place:
    named, target = index.features(source.image_id), index.features(image)
    registration, statistics = register_to(*named[:2], *target[:2]), index.model.fits["statistics"]
    found = carry(np.array([source.box]), named[2], target[2], registration, statistics)
    confidence = min(found.confidences[0] * likelihood * source.confidence, SUREST)
    # A click on the place searches for it, so even rounded it must be a box that a query takes.
    size = sizes(found.found[0]).clip(SMALLEST_BOX + 0.001)
    box = around(centres(found.found[0]), size).round(4).tolist()
    return Place(name_id=source.name_id, image_id=image, box=box, confidence=confidence)


@transaction.atomic
def _save(places: list[Place]) -> None:
    """Skips the places whose name or image was deleted meanwhile."""
    if Name.objects.filter(pk=places[0].name_id).exists():
        alive = Image.objects.only("pk").in_bulk([place.image_id for place in places])
        Place.objects.bulk_create([p for p in places if p.image_id in alive], ignore_conflicts=True)


def _submit(name: Name) -> Job:
    title = "Carrying a name to its category's images"
    handler, collection = "carry-name", name.category.collection
    return submit(handler, {"name": name.pk}, title=title, collection=collection, key=_key(name))


def _key(name: Name) -> str:
    return f"carry name {name.pk}"
