"""Deleting for good, at an admin's word. Undoing an import leaves no tombstone; this does."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest

from features.imaging import UnreadableImage
from retrieval.accounts import audit
from retrieval.archive import deletion_log, files
from retrieval.archive.changes import one_writer
from retrieval.archive.decoding import decoders
from retrieval.archive.images import delete_images
from retrieval.archive.models import Collection, Image
from retrieval.archive.signals import pictures_erased
from retrieval.archive.tombstones import bury, marks_of


def erase_images(
    images: QuerySet[Image], request: HttpRequest | None, patient: str = "", when: float = 0
) -> list[int]:
    """Returns their ids. With a ``patient``'s pseudonym, no PACS brings that patient again.

    A deletion that is redone gives ``when`` it was first done, so the log spares what came after.
    """
    instances = _instances(images)  # It reads files, so it comes before the lock.
    with one_writer():
        rows = list(images.order_by("pk").select_related("collection"))
        if not rows:
            return []
        ids, digests = [image.pk for image in rows], _digests(rows)
        bury(marks := sorted(marks_of(digests | instances, patient)))
        places = list(map(deletion_log.place_of, rows))
        deletion_log.note([deletion_log.Deletion(when or time.time(), places, patient, marks)])
        audit.record(request, "delete patient" if patient else "delete images", images=ids)
    pictures_erased.send(Image, digests=digests, patient=patient)
    for collection in Collection.objects.filter(pk__in={image.collection_id for image in rows}):
        delete_images(collection, [i.pk for i in rows if i.collection_id == collection.pk])
    return ids


def images_of(patient: str) -> QuerySet[Image]:
    """A patient's images in all collections, with their copies that came without the patient."""
    if not patient:
        return Image.objects.none()
    return Image.objects.showing(_digests(Image.objects.filter(patient=patient)))


def erase_patient(patient: str, request: HttpRequest | None) -> list[int]:
    ids = erase_images(images_of(patient), request, patient)
    # Until the tombstone stood, a PACS could still bring more.
    return ids + erase_images(images_of(patient), request, patient)


def _digests(images: Iterable[Image]) -> set[str]:
    return {digest for image in images for digest in (image.digest, image.original_digest)}


def _instances(images: QuerySet[Image]) -> set[str]:
    """No table has their UIDs, so the originals are read. A spoilt one stops no deletion."""
    from features.imaging.dicom import instances  # pydicom is slow to import.

    found: set[str] = set()
    for checksum in images.filter(format="DICOM").values_list("checksum", flat=True):
        with suppress(OSError, UnreadableImage):
            data = files.read(files.original_name(checksum))
            if hashlib.sha256(data).hexdigest() == checksum:
                found.update(decoders().call(instances, data, max_pixels=settings.IRMA_MAX_PIXELS))
    return found
