"""Remembers what was deleted for good, without keeping what it was."""

from collections.abc import Iterable

from retrieval.archive.images import pseudonym
from retrieval.archive.models import Tombstone


def is_erased(digest: str, patient: str) -> bool:
    """Whether this picture or this patient was deleted. Both are as an ``Image`` holds them.

    Ask under the collection's lock (``changing``), so that no deletion comes between the answer
    and the insert.
    """
    return Tombstone.objects.filter(mark__in=[pseudonym(digest), patient]).exists()


def bury(digests: Iterable[str], patients: Iterable[str] = ()) -> None:
    marks = {*map(pseudonym, digests), *patients} - {""}
    Tombstone.objects.bulk_create((Tombstone(mark=mark) for mark in marks), ignore_conflicts=True)
