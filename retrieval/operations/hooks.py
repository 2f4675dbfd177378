"""Removes what a deletion's cascade does not reach, or notes it for the clearing job."""

from typing import Any

from django.db.models import Q
from django.dispatch import receiver

from retrieval.archive.changes import stored_revision
from retrieval.archive.models import Collection, Image
from retrieval.archive.signals import deleting_images, image_redrawn, pictures_erased
from retrieval.ingest.erased_names import forget_names, paths_by_import
from retrieval.ingest.models import Import
from retrieval.operations.models import Clearing
from retrieval.search.coarse import uploads_of
from retrieval.search.models import Query


@receiver([deleting_images, image_redrawn])
def note_clearing(collection: Collection, **_: Any) -> None:
    Clearing.objects.bulk_create(
        [Clearing(collection=collection, revision=stored_revision(collection))],
        update_conflicts=True,
        unique_fields=["collection"],
        update_fields=["revision"],
    )


@receiver(deleting_images)
def drop_example_names(images: list[int], **_: Any) -> None:
    """An import's preview names a few of its files, and a file's name may be the patient's."""
    gone = paths_by_import(images)
    for record in Import.objects.filter(pk__in=gone).only("preview"):
        examples = record.preview.get("examples", {})
        kept = {
            kind: [e for e in some if e["name"] not in gone[record.pk]]
            for kind, some in examples.items()
        }
        if kept != examples:
            record.store(preview=record.preview | {"examples": kept})


@receiver(pictures_erased)
def drop_other_names(images: list[Image], **_: Any) -> None:
    forget_names([image.pk for image in images])


@receiver(pictures_erased)
def delete_uploads(images: list[Image], patients: set[str], **_: Any) -> None:
    """Deletes each query, with all its steps, that uploaded one of these pictures or patients."""
    digests = {digest for image in images for digest in (image.digest, image.original_digest)}
    same = Q(digest__in=digests) | Q(patient__in=patients) | Q(pk__in=uploads_of(images))
    if roots := {step.first for step in Query.objects.filter(same).only("root")}:
        Query.objects.filter(pk__in=roots).only("pk").delete()
