"""The change log, through which every process learns of new, relabelled and deleted images."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from retrieval.archive.models import Change, Collection


@contextmanager
def changing(collection: Collection) -> Iterator[set[int]]:
    """A transaction that holds the collection's lock. Add the ids of the images that it touches."""
    with transaction.atomic():
        locked = Collection.objects.select_for_update().filter(pk=collection.pk)
        locked.values_list("pk").get()
        touched: set[int] = set()
        yield touched
        if touched:
            collection.revision = locked.values_list("revision", flat=True).get() + len(touched)
            locked.update(revision=collection.revision)
            Change.objects.create(
                collection=collection, number=collection.revision, images=sorted(touched)
            )


def changed_since(collection: Collection, revision: int) -> list[int]:
    """The ids of the images touched after a revision."""
    log = Change.objects.filter(collection=collection, number__gt=revision)
    return sorted({image for ids in log.values_list("images", flat=True) for image in ids})
