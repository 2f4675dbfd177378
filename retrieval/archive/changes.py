"""The change log, through which every process learns of new, relabelled and deleted images."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, TypeVar

from django.db import connection, transaction

from retrieval.archive.models import Change, Collection
from retrieval.archive.words import index_notes
from retrieval.core.sql import select

#: With more changed images than this, reading everything again is quicker than following the log.
MANY = 10_000
_ADVISORY_LOCK = int.from_bytes(b"irma")

T = TypeVar("T")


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
            index_notes(touched)
            collection.revision = stored_revision(collection) + len(touched)
            locked.update(revision=collection.revision)
            Change.objects.create(
                collection=collection, number=collection.revision, images=sorted(touched)
            )


def stored_revision(collection: Collection) -> int:
    """The revision in the database, which may be newer than the object's."""
    return int(select("SELECT revision FROM archive_collection WHERE id = %s", collection.pk)[0][0])


def changed_since(collection: Collection, revision: int) -> list[int]:
    """The ids of the images touched after a revision."""
    log = Change.objects.filter(collection=collection, number__gt=revision)
    return sorted({image for ids in log.values_list("images", flat=True) for image in ids})


@dataclass
class _Entry(Generic[T]):
    lock: threading.Lock = field(default_factory=threading.Lock)
    #: The revision and the value. They are replaced together, so that readers need no lock.
    state: tuple[int, T] | None = None


class Follower(Generic[T]):
    """Holds a value per collection and key in this process, and keeps it up to date.

    ``read(collection, *key)`` makes a value from the whole collection, and
    ``update(old, changed_ids, collection, *key)`` makes a new one from the images that changed.
    ``outdated(value, collection)`` asks for an update after a change that the log does not record.
    With ``maxsize``, only that many of the most recently used values are kept.
    """

    def __init__(
        self,
        read: Callable[..., T],
        update: Callable[..., T],
        outdated: Callable[[T, Collection], bool] = lambda value, collection: False,
        maxsize: int | None = None,
    ) -> None:
        self._read, self._update, self._outdated = read, update, outdated
        self._entry = lru_cache(maxsize)(lambda *key: _Entry[T]())

    def get(self, collection: Collection, *key: Hashable) -> T:
        """The value, at least as new as the collection's row."""
        entry = self._entry(collection.uuid, *key)
        if (state := entry.state) and self._is_current(*state, collection):
            return state[1]
        with entry.lock:
            if not entry.state or collection.revision - entry.state[0] > MANY:
                entry.state = collection.revision, self._read(collection, *key)
            elif not self._is_current(*entry.state, collection):
                revision, old = entry.state
                value = self._update(old, changed_since(collection, revision), collection, *key)
                entry.state = max(revision, collection.revision), value
            return entry.state[1]

    def clear(self) -> None:
        self._entry.cache_clear()

    def _is_current(self, revision: int, value: T, collection: Collection) -> bool:
        return revision >= collection.revision and not self._outdated(value, collection)
