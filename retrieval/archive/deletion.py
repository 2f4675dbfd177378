"""An admin's permanent deletions, and the tombstones that keep a deletion in force.

One transaction records a deletion and hides all of its images. Their rows and files are purged
next, by a worker if this process dies first.
"""

from collections.abc import Collection as Several
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from retrieval.accounts import audit
from retrieval.archive import deletion_log
from retrieval.archive.changes import one_writer
from retrieval.archive.identity import Patient, local_key, pseudonym, with_copies
from retrieval.archive.images import mark_deleted, purge_deleted
from retrieval.archive.models import Collection, Image, Tombstone
from retrieval.archive.signals import pictures_erased
from retrieval.archive.upgrade import identify_studies


def image_marks(image: Image) -> set[str]:
    marks = set(
        map(pseudonym, {image.digest, image.original_digest, image.checksum, *image.former})
    )
    # Without a study, a UID is too often a placeholder that other patients' files have too.
    uids = {image.instance, image.source_instance} if image.study else set()
    return (marks | uids) - {""}


def patient_marks(patient: Patient, collection: Collection) -> set[str]:
    """The patient's own mark, and that of the same id in this collection's label files."""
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


def erase_images(images: QuerySet[Image], request: HttpRequest | None) -> list[int]:
    """Deletes them with their copies in the same collection, and returns the ids."""
    identify_studies(images)
    ids = mark_erased(images, request)
    purge_deleted(ids)
    return ids


def mark_erased(images: QuerySet[Image], request: HttpRequest | None) -> list[int]:
    """The part of ``erase_images`` that may be inside a larger transaction. Purge them after it."""
    with one_writer():
        return _record(with_copies(images.all()), request)


def erase_patients(patients: Iterable[str], request: HttpRequest | None) -> list[int]:
    """Deletes ``images_of`` each patient, and returns the ids. No PACS brings them again."""
    with one_writer():
        ids = [pk for key in patients for pk in _record(images_of(key), request, key)]
    purge_deleted(ids)
    return sorted(ids)


def images_of(patient: str) -> list[Image]:
    """A patient's images in all collections, and their copies that nobody gives to another."""
    return _with_all_copies(patient)[0]


def disputed_copies(patient: str) -> list[Image]:
    """The images of others that show this patient's picture, or whose files name this patient."""
    moved = Image.objects.filter(overruled__patient__0=patient).exclude(patient=patient)
    return [*_with_all_copies(patient)[1], *(moved if patient else ())]


def _with_all_copies(patient: str) -> tuple[list[Image], list[Image]]:
    """Those that are the patient's, and those that are filed under somebody else."""
    own = list(Image.objects.filter(patient=patient)) if patient else []
    numbers = {image.patient_number for image in own}

    def is_anothers(image: Image) -> bool:
        if image.patient == patient:
            return False
        if "patient" in image.overruled and Patient(*image.overruled["patient"]).number in numbers:
            return True
        return bool(image.patient) and not image.local_patient

    found = with_copies(own, everywhere=True)
    return [i for i in found if not is_anothers(i)], [i for i in found if is_anothers(i)]


def _record(images: Sequence[Image], request: HttpRequest | None, patient: str = "") -> list[int]:
    if not images:
        return []
    now, collections = timezone.now(), Collection.objects.in_bulk()
    marks, places = set(), set()
    for image in images:
        image.collection = collections[image.collection_id]
        marks |= image_marks(image)
        places |= deletion_log.places_of(image)
        if patient and image.patient == patient:
            marks |= patient_marks(Patient.of(image), image.collection)
    bury(marks, now)
    entry = deletion_log.Deletion(now.timestamp(), sorted(places), patient, sorted(marks))
    deletion_log.note([entry])
    return hide_erased(images, request, {patient} - {""})


def hide_erased(
    images: Sequence[Image], request: HttpRequest | None, patients: Several[str]
) -> list[int]:
    """Carries out a deletion that is in the log, short of the purge. Returns the ids."""
    ids = sorted(image.pk for image in images)
    if ids:
        audit.record(request, "delete patient" if patients else "delete images", images=ids)
    pictures_erased.send(Image, images=images, patients=patients)
    for collection in {image.collection for image in images}:
        mark_deleted(collection, [i.pk for i in images if i.collection_id == collection.pk])
    return ids
