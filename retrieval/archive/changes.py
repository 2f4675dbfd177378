"""The change log, through which every process learns of new, relabelled and deleted images."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from retrieval.archive.models import Change, Collection

#: With more changed images than this, reading everything again is quicker than following the log.
MANY = 10_000
_ADVISORY_LOCK = int.from_bytes(b"irma")


@contextmanager
def one_writer() -> Iterator[None]:
    """A transaction in which nobody else adds or deletes images, as every one is on SQLite.

    Collections share their files, so removing an unused one needs more than a collection's lock.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
        yield


@contextmanager
def changing(collection: Collection) -> Iterator[set[int]]:
    """A transaction that holds the collection's lock. Add the ids of the images that it touches."""
    with one_writer():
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
