"""Remembers what was deleted for good, without keeping what it was."""

from collections.abc import Iterable
from datetime import datetime

from retrieval.archive.identity import Patient, local_key, pseudonym
from retrieval.archive.models import Collection, Image, Tombstone


def image_marks(image: Image) -> set[str]:
    marks = set(map(pseudonym, {image.digest, image.original_digest, image.checksum}))
    # Without a study, a UID is too often a placeholder that other patients' files have too.
    uids = {image.instance, image.source_instance} if image.study else set()
    return (marks | uids) - {""}


def patient_marks(patient: Patient, collection: Collection) -> set[str]:
    """Also the mark of a table's id, which meets this patient in this collection."""
    if not patient.key:
        return set()
    return {patient.key_in(collection), local_key(collection, patient.number or patient.key)}


def buried(marks: Iterable[str], since: datetime | None = None) -> set[str]:
    """Those of the marks that have a tombstone, or one that is newer than ``since``.

    Ask under the collection's lock, so that no deletion comes between the answer and the insert.
    """
    tombstones = Tombstone.objects.filter(mark__in=set(marks))
    if since:
        tombstones = tombstones.filter(created__gte=since)
    return set(tombstones.values_list("mark", flat=True))


def bury(marks: Iterable[str], when: datetime) -> None:
    """A mark that has a tombstone already gets the new date."""
    Tombstone.objects.bulk_create(
        (Tombstone(mark=mark, created=when) for mark in set(marks)),
        update_conflicts=True,
        unique_fields=["mark"],
        update_fields=["created"],
    )
