"""Deleting for good, at an admin's word. Undoing an import leaves no tombstone; this does."""

from collections.abc import Iterable

from django.db.models import QuerySet
from django.http import HttpRequest

from retrieval.accounts import audit
from retrieval.archive.changes import one_writer
from retrieval.archive.images import delete_images
from retrieval.archive.models import Collection, Image
from retrieval.archive.signals import pictures_erased
from retrieval.archive.tombstones import bury


def erase_images(
    images: QuerySet[Image], request: HttpRequest | None, patient: str = ""
) -> list[int]:
    """Returns their ids. With a ``patient``'s pseudonym, no PACS brings that patient again."""
    with one_writer():
        rows = list(images.order_by("pk").only("collection", "digest", "unmasked"))
        if not rows:
            return []
        ids, digests = [image.pk for image in rows], _digests(rows)
        bury(digests, [patient])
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
    return erase_images(images_of(patient), request, patient)


def _digests(images: Iterable[Image]) -> set[str]:
    return {digest for image in images for digest in (image.digest, image.original_digest)}
