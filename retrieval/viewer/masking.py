"""Blacks out burned-in text in everything that is derived from an image."""

from collections.abc import Sequence
from contextlib import ExitStack

from features.engine.executor import StepFailed
from features.imaging.radiograph import Box
from features.intake import describe_file
from retrieval.archive import files
from retrieval.archive.changes import changing
from retrieval.archive.decoding import from_original
from retrieval.archive.images import release
from retrieval.archive.models import Image
from retrieval.archive.signals import remasked
from retrieval.pipeline.hooks import drop_computed_matrices
from retrieval.pipeline.intake import Intake

MOST_BOXES = 50


class BadMasks(ValueError):
    pass


def set_masks(image: Image, boxes: Sequence[Box]) -> None:
    """Replace the masks of an image, and of the same picture in every other collection.

    The new thumbnail and features are computed first, so a failure changes nothing, and no search
    waits. Raises BadMasks, UnreadableImage or FileNotFoundError.
    """
    masks = _checked(boxes)
    copies = list(Image.objects.showing([image.original_digest]).order_by("collection"))
    old = [Image(checksum=copy.checksum, digest=copy.digest) for copy in copies]
    made = []
    for copy in copies:
        copy.masks, intake = masks, Intake(copy.collection)
        try:
            made.append((copy, intake, from_original(copy, describe_file, intake.plan)))
        except StepFailed as error:
            raise BadMasks(f"Under these masks its features cannot be computed. {error}") from None
    with ExitStack() as locks:
        for copy, intake, (radiograph, thumbnail, features) in made:
            locks.enter_context(changing(copy.collection)).add(copy.pk)
            files.save(files.thumbnail_name(radiograph.digest), thumbnail)
            unmasked = copy.original_digest if masks else ""
            row = Image.objects.filter(pk=copy.pk)
            row.update(masks=masks, unmasked=unmasked, digest=radiograph.digest)
            copy.features.all().delete()
            copy.failures.all().delete()
            drop_computed_matrices(copy.collection)
            intake.save([(copy.pk, features)])
            remasked.send(Image, image=copy.pk)
    release(old)
    image.refresh_from_db()


def _checked(boxes: Sequence[Box]) -> list[list[float]]:
    if len(boxes) > MOST_BOXES:
        raise BadMasks(f"An image may have {MOST_BOXES} masks.")
    for box in boxes:
        if len(box) != 4 or not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
            raise BadMasks("A mask lies inside the picture, with left < right and top < bottom.")
    return [[round(float(side), 6) for side in box] for box in boxes]
