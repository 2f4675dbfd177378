"""Remembers what was deleted for good, without keeping what it was."""

from collections.abc import Iterable

from retrieval.archive.images import pseudonym
from retrieval.archive.models import Tombstone


def is_erased(digest: str, patient: str, instances: Iterable[str] = ()) -> bool:
    """Whether this picture, this patient or one of these ``Radiograph.instances`` was deleted.

    The first two are as an ``Image`` holds them. Ask under the collection's lock (``changing``),
    so that no deletion comes between the answer and the insert.
    """
    return Tombstone.objects.filter(mark__in=marks_of([digest, *instances], patient)).exists()


def marks_of(identifiers: Iterable[str], patient: str) -> set[str]:
    return {*map(pseudonym, identifiers), patient} - {""}


def bury(marks: Iterable[str]) -> None:
    Tombstone.objects.bulk_create((Tombstone(mark=mark) for mark in marks), ignore_conflicts=True)
