"""Keeps what stored queries mean when a collection is renamed or an example is flipped."""

from typing import Any

from django.db.models import Q
from django.db.models.signals import pre_save
from django.dispatch import receiver

from features.mirror import flipped_boxes
from retrieval.archive.models import Collection
from retrieval.archive.signals import image_flipped
from retrieval.search.models import Query, origins, parts


@receiver(pre_save, sender=Collection)
def follow_collection(instance: Collection, raw: bool, update_fields: Any, **_: Any) -> None:
    if raw or not instance.pk or (update_fields and "name" not in update_fields):
        return
    for former in Collection.objects.filter(pk=instance.pk).exclude(name=instance.name):
        steps = list(Query.objects.filter(asked__options__collection=former.name).only("asked"))
        for step in steps:
            for part in parts(step.asked):
                part["options"]["collection"] = instance.name
        Query.objects.bulk_update(steps, ["asked"], batch_size=200)


@receiver(image_flipped)
def flip_regions(image: int, **_: Any) -> None:
    """A search's box and turn belong to its first example."""
    from retrieval.search.fields import sides_of  # Every command would wait for the API's library.

    by_region = Q(asked__icontains='"box"') | Q(asked__icontains='"turn"')
    for step in Query.objects.filter(by_region).only("asked"):
        for part in parts(step.asked):
            if origins(part)[0] != {"image": image}:
                continue
            if "box" in (options := part["options"]):
                [box] = flipped_boxes([sides_of(options["box"])])
                options["box"] = ",".join(f"{side:g}" for side in box)
            if options.get("turn", 0) % 2:
                options["turn"] ^= 2  # In a mirror, a quarter turn goes the other way.
            step.save(update_fields=["asked"])
