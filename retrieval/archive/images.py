"""Adding images to a collection, holding them, and removing their rows and files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from django.core.files.storage import default_storage
from django.db.models import Q

from features.imaging import Radiograph
from retrieval.archive import deletion_log, files
from retrieval.archive.changes import changing, one_writer
from retrieval.archive.findings import Statement, insert_findings
from retrieval.archive.identity import (
    LOOKUPS,
    KnownImages,
    Patient,
    instance_fields,
    link_fields,
    link_patients,
    pseudonym,
)
from retrieval.archive.jobs import erase_removed_words
from retrieval.archive.labels import Given, insert_labels
from retrieval.archive.models import Collection, Image
from retrieval.archive.signals import deleting_images, pictures_gone
from retrieval.core.batching import chunks, write_batches
from retrieval.jobs.handlers import COLLECTION_DELETED
from retrieval.jobs.models import UNFINISHED
from retrieval.jobs.runner import cancel

BATCH = 100


@dataclass
class NewImage:
    """An unsaved image with its labels and findings."""

    image: Image
    labels: Sequence[Given] = ()
    findings: Sequence[Statement] = ()


def stage(radiograph: Radiograph, path: str, data: bytes, checksum: str, thumbnail: bytes) -> Image:
    """Store a file's original and thumbnail, and return its unsaved row. Safe in any thread."""
    files.save(files.original_name(checksum), data)
    files.save(files.thumbnail_name(radiograph.digest), thumbnail)
    return unsaved_image(radiograph, path, checksum)


def unsaved_image(radiograph: Radiograph, path: str, checksum: str) -> Image:
    patient = Patient.issued(radiograph.patient)
    return Image(
        path=path,
        checksum=checksum,
        digest=radiograph.digest,
        width=radiograph.width,
        height=radiograph.height,
        format=radiograph.format,
        metadata=radiograph.metadata,
        patient=patient.key,
        patient_number=patient.number,
        study=pseudonym(radiograph.study),
        held=radiograph.burned_in,
        **instance_fields(radiograph.instances),
        **link_fields(radiograph.link_ids),
    )


def add_images(collection: Collection, batch: Sequence[NewImage]) -> list[tuple[Image, bool]]:
    """For each entry, the collection's image that it is, and whether it is new.

    Labels are stored for new images only. Once the transaction is over, ``release`` the staged rows
    that were not new.
    """
    with changing(collection) as touched:
        known = KnownImages(collection, [entry.image for entry in batch])
        stored = [known.admit(entry.image) for entry in batch]
        new = [entry for entry, (_, is_new) in zip(batch, stored, strict=True) if is_new]
        for entry in new:
            entry.image.collection = collection
        Image.objects.bulk_create(entry.image for entry in new)
        insert_labels(collection, {entry.image.pk: entry.labels for entry in new})
        insert_findings(collection, {entry.image.pk: entry.findings for entry in new})
        touched.update(entry.image.pk for entry in new)
        touched |= link_patients(collection, (entry.image.patient_number for entry in new))
    return stored


def set_held(image: Image, held: bool) -> None:
    """Hide an image from searches and from all but admins, or show it again."""
    with changing(image.collection) as touched:
        if Image.objects.filter(pk=image.pk).exclude(held=held).update(held=held):
            deletion_log.note_amendment([image], held=held)
            touched.add(image.pk)


def mark_deleted(collection: Collection, ids: Iterable[int]) -> list[int]:
    """Hides images from everyone in one transaction, until ``purge_deleted`` removes them.

    Returns the ids of those that were there.
    """
    with changing(collection) as touched:
        numbers: set[str] = set()
        for some in chunks(ids, LOOKUPS):
            images = Image.objects.filter(collection=collection, pk__in=some)
            if found := dict(images.select_for_update().values_list("pk", "patient_number")):
                deleting_images.send(Image, collection=collection, images=sorted(found))
                images.update(deleted=True, held=True)
            touched.update(found)
            numbers.update(found.values())
        marked = sorted(touched)
        touched |= link_patients(collection, numbers)
    return marked


def purge_deleted(ids: Iterable[int] | None = None) -> None:
    """Removes these deleted images, or all, with their files and features. Workers run it too.

    A row goes after its files and its words, so that a killed purge leaves neither behind.
    """
    deleted = Image.with_deleted.filter(deleted=True)
    due = list(deleted.values_list("pk", flat=True)) if ids is None else ids
    if due and deleted.filter(note_stems__isnull=False).exists():
        erase_removed_words()
    for some in write_batches(due, BATCH):
        rows = deleted.filter(pk__in=some)
        release(images := list(rows.only("checksum", "digest")))
        for image in images:
            default_storage.delete(files.lost_name(image.checksum))
        with one_writer():
            list(rows.select_for_update().order_by("pk").values_list("pk"))
            rows.only("pk").delete()


def delete_images(collection: Collection, ids: Iterable[int]) -> int:
    """Delete images with all that was derived from them. Returns how many there were."""
    marked = mark_deleted(collection, ids)
    purge_deleted(marked)
    return len(marked)


def delete_collection(collection: Collection) -> None:
    """Its jobs are cancelled, and lose their links to pages that go with it."""
    for job in collection.jobs.filter(state__in=UNFINISHED):
        collection.jobs.filter(pk=job.pk).update(error=COLLECTION_DELETED)
        cancel(job)
    collection.jobs.update(link="")
    while True:
        mark_deleted(collection, list(collection.images.values_list("pk", flat=True)))
        purge_deleted()
        with one_writer():  # An import may have added more meanwhile.
            if not Image.with_deleted.filter(collection=collection).exists():
                collection.delete()
                return


def release(images: Sequence[Image]) -> None:
    """Remove the originals and thumbnails of these rows that no stored image uses."""
    checksums, digests = {image.checksum for image in images}, {image.digest for image in images}
    with one_writer():
        either = Q(digest__in=digests) | Q(checksum__in=checksums)
        used = Image.objects.filter(either).values_list("checksum", "digest")
        checksums -= {checksum for checksum, _ in used}
        digests -= {digest for _, digest in used}
        for name in [*map(files.original_name, checksums), *map(files.thumbnail_name, digests)]:
            default_storage.delete(name)
    if digests:
        pictures_gone.send(Image, digests=digests)
