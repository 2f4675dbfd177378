"""Adding images to a collection, and deleting them."""

import hmac
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from django.conf import settings
from django.core.files.storage import default_storage
from django.db.models import Q

from features.imaging import Radiograph
from retrieval.archive import files
from retrieval.archive.changes import changing, one_writer
from retrieval.archive.findings import add_findings
from retrieval.archive.labels import Given, insert_labels
from retrieval.archive.models import Collection, Image
from retrieval.archive.signals import deleting_images, pictures_gone

BATCH = 100
#: SQLite's one writer is not shared fairly, so a long job steps aside between its batches.
PAUSE = 0.005


def pseudonym(identifier: str) -> str:
    """The keyed hash under which a patient or study id ("issuer|id") is stored; "" for none."""
    if not identifier:
        return ""
    return hmac.digest(settings.IRMA_PATIENT_KEY, identifier.encode(), "sha256").hex()[:32]


@dataclass
class NewImage:
    """An unsaved image with its labels and findings."""

    image: Image
    labels: Sequence[Given] = ()
    findings: Sequence[str] = ()


def stage(radiograph: Radiograph, path: str, data: bytes, checksum: str, thumbnail: bytes) -> Image:
    """Store a file's original and thumbnail, and return its unsaved row. Safe in any thread."""
    files.save(files.original_name(checksum), data)
    files.save(files.thumbnail_name(radiograph.digest), thumbnail)
    return Image(
        path=path,
        checksum=checksum,
        digest=radiograph.digest,
        width=radiograph.width,
        height=radiograph.height,
        format=radiograph.format,
        metadata=radiograph.metadata,
        patient=pseudonym(radiograph.patient),
        study=pseudonym(radiograph.study),
        held=radiograph.burned_in,
    )


def add_images(collection: Collection, batch: Sequence[NewImage]) -> list[tuple[Image, bool]]:
    """For each entry, the collection's image with that picture and whether it is new.

    Labels are stored for new images only. Once the transaction is over, ``release`` the staged rows
    that were not new.
    """
    with changing(collection) as touched:
        same = Image.objects.showing({entry.image.digest for entry in batch})
        stored = {i.original_digest: i for i in same if i.collection_id == collection.pk}
        masked_elsewhere = {image.unmasked for image in same}
        new = []
        for entry in batch:
            if stored.setdefault(entry.image.digest, entry.image) is entry.image:
                entry.image.collection = collection
                entry.image.held |= entry.image.digest in masked_elsewhere
                new.append(entry)
        Image.objects.bulk_create(entry.image for entry in new)
        insert_labels(collection, {entry.image.pk: entry.labels for entry in new})
        add_findings({entry.image.pk: entry.findings for entry in new})
        touched.update(entry.image.pk for entry in new)
    return [(image := stored[entry.image.digest], image is entry.image) for entry in batch]


def set_held(image: Image, held: bool) -> None:
    """Hide an image from searches and from all but admins, or show it again."""
    with changing(image.collection) as touched:
        Image.objects.filter(pk=image.pk).update(held=held)
        touched.add(image.pk)


def delete_images(collection: Collection, ids: Iterable[int]) -> int:
    """Delete images with all that was derived from them. Returns how many there were."""
    ids, count = list(ids), 0
    for start in range(0, len(ids), BATCH):
        time.sleep(PAUSE if start else 0)
        with changing(collection) as touched:
            doomed = Image.objects.filter(collection=collection, pk__in=ids[start : start + BATCH])
            images = list(doomed.select_for_update().order_by("pk").only("checksum", "digest"))
            touched.update(image.pk for image in images)
            deleting_images.send(Image, collection=collection, images=sorted(touched))
            doomed.delete()
        release(images)
        count += len(images)
    return count


def delete_collection(collection: Collection) -> None:
    delete_images(collection, collection.images.values_list("pk", flat=True))
    collection.delete()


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
