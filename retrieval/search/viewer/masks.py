"""Blacks out burned-in text in everything that is derived from an image."""

from collections.abc import Sequence

from features.engine.executor import StepFailed
from features.errors import UserError
from features.imaging.radiograph import Box
from retrieval.archive import deletion_log
from retrieval.archive.identity import with_copies
from retrieval.archive.models import Image
from retrieval.core.versions import Outdated
from retrieval.pipeline.redraw import ChangedMeanwhile, redraw

MOST_BOXES = 50


class BadMasks(UserError):
    """The masks cannot be applied. The form and the API show this beside the boxes."""


def set_masks(image: Image, boxes: Sequence[Box], seen: str | None = None) -> None:
    """Replace the masks of an image, and of its copies in every collection.

    ``seen`` is the ``Image.version`` that the boxes were drawn on. Raises BadMasks, Outdated,
    UnreadableImage or FileNotFoundError, and then changes nothing.
    """
    masks, stored = _checked(boxes), Image.objects.get(pk=image.pk)
    # The second request of a double click finds its own masks.
    if seen not in (None, stored.version) and not (masks and masks == stored.masks):
        raise Outdated(
            f"Image {image.pk} has been masked, flipped or replaced since you saw it, so nothing "
            "was saved. Look at it as it is now, and try again."
        )
    copies = with_copies([stored], everywhere=True)
    apply_masks(copies, masks)
    deletion_log.note_amendment(copies, masks=masks)
    image.refresh_from_db()


def apply_masks(images: Sequence[Image], masks: list[list[float]]) -> None:
    for image in images:
        image.masks, image.unmasked = masks, image.original_digest if masks else ""
    try:
        redraw(images)
    except StepFailed as error:
        raise BadMasks(f"Under these masks its features cannot be computed. {error}") from None
    except ChangedMeanwhile:
        raise BadMasks("The image was changed meanwhile. Save the masks again.") from None


def _checked(boxes: Sequence[Box]) -> list[list[float]]:
    if len(boxes) > MOST_BOXES:
        raise BadMasks(f"An image may have {MOST_BOXES} masks.")
    for box in boxes:
        if len(box) != 4 or not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
            raise BadMasks("A mask lies inside the picture, with left < right and top < bottom.")
    return [[round(float(side), 6) for side in box] for box in boxes]
