"""Draws stored images again from their originals. They keep their ids, labels and places."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from django.db.models import QuerySet

from features.engine.executor import StepFailed
from features.imaging import Radiograph, UnreadableImage
from features.imaging.facts import facts_in
from features.intake import describe_file
from features.mirror import flipped_boxes
from features.parallel import cores
from retrieval.archive import files
from retrieval.archive.changes import changing
from retrieval.archive.decoding import decode_original, decoders, original_of
from retrieval.archive.findings import flip_outlines
from retrieval.archive.identity import corrected_facts
from retrieval.archive.images import release
from retrieval.archive.models import Image, Reading
from retrieval.archive.signals import image_flipped, image_redrawn
from retrieval.archive.upgrade import identify
from retrieval.core.batching import write_batches
from retrieval.jobs.models import Job
from retrieval.jobs.runner import resting, submit
from retrieval.pipeline.hooks import drop_computed_matrices
from retrieval.pipeline.intake import Intake
from retrieval.pipeline.runner import Progress

BATCH = 20
KEY = "redraw"


class ChangedMeanwhile(Exception):
    """Another process has masked, corrected or redrawn one of the images."""


def redraw(images: Sequence[Image]) -> None:
    """Stores each image's ``masks``, ``mirrored``, ``unmasked`` and ``former``, with its picture.

    The thumbnails and features are computed first, so a failure changes nothing and no search
    waits. Raises ChangedMeanwhile, StepFailed, UnreadableImage or FileNotFoundError.
    """
    made = []
    for image in sorted(images, key=lambda image: image.collection_id):
        intake = Intake(image.collection)
        data, reading = original_of(image)
        made.append((image, intake, decoders().call(describe_file, data, intake.plan, **reading)))
    with ExitStack() as locks:
        for image, intake, (picture, thumbnail, features) in made:
            locks.enter_context(changing(image.collection)).add(image.pk)
            row = Image.objects.filter(pk=image.pk, checksum=image.checksum, digest=image.digest)
            if not row.update(
                masks=image.masks,
                mirrored=image.mirrored,
                unmasked=image.unmasked or (_file_digest(row) if image.mirrored else ""),
                former=image.former,
                digest=picture.digest,
                width=picture.width,
                height=picture.height,
            ):
                raise ChangedMeanwhile
            files.save(files.thumbnail_name(picture.digest), thumbnail)
            image.features.all().delete()
            image.failures.all().delete()
            drop_computed_matrices(image.collection)
            intake.save([(image.pk, features)])
            image_redrawn.send(Image, image=image.pk, collection=image.collection)
    release(images)


def _file_digest(row: QuerySet[Image]) -> str:
    return next((image.original_digest for image in row), "")


def set_mirrored(image: Image, mirrored: bool) -> None:
    """Flips an image, with all that is drawn on it, unless it is that way round. See ``redraw``."""
    if image.mirrored == mirrored:
        return
    image.mirrored, image.masks = mirrored, flipped_boxes(image.masks)
    image.unmasked = image.original_digest if image.masks or mirrored else ""
    with changing(image.collection):
        flip_outlines(image.pk)
        image_flipped.send(Image, image=image.pk)
        redraw([image])
    image.refresh_from_db()


def _due() -> QuerySet[Image]:
    """After an upgrade, and after a PACS has replaced an original."""
    return Image.objects.filter(reading__lt=Reading.CURRENT)


def submit_due(asked: bool = False) -> Job | None:
    """Also a chore."""
    if not _due().exists() or (not asked and resting(key=KEY)):
        return None
    return submit("redraw", {}, title="Reading originals again", key=KEY)


def read_again(images: QuerySet[Image], progress: Progress) -> int:
    """Brings those of the images that are due up to date. Returns how many were drawn anew."""
    identify(images, progress)
    ids, redrawn = sorted((images & _due()).values_list("pk", flat=True)), 0
    with ThreadPoolExecutor(cores()) as threads:
        for index, some in enumerate(write_batches(ids, BATCH)):
            progress(index * BATCH, len(ids), "Drawing images")
            rows = Image.objects.filter(pk__in=some, reading=Reading.IDENTIFIED)
            due = list(rows.select_related("collection"))
            for image, picture in zip(due, threads.map(_unmasked, due), strict=True):
                with suppress(ChangedMeanwhile):  # It stays due.
                    redrawn += _update(image, picture)
    return redrawn


def _unmasked(image: Image) -> Radiograph | None:
    try:
        return decode_original(Image(checksum=image.checksum))
    except (FileNotFoundError, UnreadableImage):
        return None


def _has_mirrored_twin(image: Image) -> bool:
    return Image.objects.filter(unmasked=image.original_digest, mirrored=True).exists()


def _update(image: Image, picture: Radiograph | None) -> bool:
    """Whether its picture has changed. One that cannot be drawn keeps what it has."""
    row, changed = Image.objects.filter(pk=image.pk, checksum=image.checksum), False
    if picture and picture.digest != image.original_digest:
        image.former = [*image.former, image.original_digest]
        image.unmasked = picture.digest if image.masks or image.mirrored else ""
        with suppress(StepFailed, FileNotFoundError, UnreadableImage):
            redraw([image])
            changed = True
    if picture and not image.mirrored and _has_mirrored_twin(image):
        with suppress(StepFailed, FileNotFoundError, UnreadableImage):
            set_mirrored(row.get(), True)
            changed = True
    if picture and (stated := corrected_facts(picture.metadata, image)) != image.metadata:
        with changing(image.collection) as touched:
            # A stored fact may have come from a table, so the header only fills gaps in those.
            for stored in row.values_list("metadata", flat=True):
                row.update(metadata=stated | facts_in(stored))
            touched.add(image.pk)
    row.update(reading=Reading.CURRENT if picture else Reading.UNREAD)
    return changed
