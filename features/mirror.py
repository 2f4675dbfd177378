"""Draws a file that was stored mirrored the right way round. The file itself is not altered."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from PIL import Image, ImageOps

from features.imaging import Radiograph
from features.imaging.depth import DeepPicture
from features.imaging.radiograph import Box

T = TypeVar("T")


def draw(
    reader: Callable[..., T],
    data: bytes,
    *,
    mirrored: bool = False,
    masks: Sequence[Box] = (),
    **reading: Any,
) -> T:
    """What the reader makes of the file. The masks lie on the picture as it is shown."""
    if not mirrored:
        return reader(data, masks=masks, **reading)
    return cast(T, _flipped(reader(data, masks=flipped_boxes(masks), **reading)))


def flipped_boxes(boxes: Sequence[Box]) -> list[list[float]]:
    return [
        [round(1 - right, 6), top, round(1 - left, 6), bottom] for left, top, right, bottom in boxes
    ]


def flipped_file(data: bytes) -> bytes:
    """A PNG or a thumbnail with left and right exchanged, as a PNG."""
    file = io.BytesIO()
    ImageOps.mirror(Image.open(io.BytesIO(data))).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _flipped(drawn: object) -> object:
    match drawn:
        case Radiograph():
            digest = hashlib.sha256(f"{drawn.digest}:mirrored".encode()).hexdigest()
            return replace(drawn, pixels=drawn.pixels[:, ::-1].copy(), digest=digest)
        case DeepPicture():
            return replace(drawn, values=drawn.values[:, ::-1].copy())
        case bytes():
            return flipped_file(drawn)
    return drawn  # Such as digests, which have no left and right.
