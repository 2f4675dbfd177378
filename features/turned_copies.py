"""Recognises a picture in a quarter turn or as a negative, in a decoder process."""

from collections.abc import Sequence

from features.engine.executor import turned
from features.imaging import Radiograph, read_radiograph
from features.imaging.radiograph import Box


def turned_digests(
    data: bytes, *, max_pixels: int, masks: Sequence[Box], archived: bool = False
) -> list[str]:
    """The digests of a file's seven other orientations. Masks do not make it another picture."""
    whole = read_radiograph(data, max_pixels=max_pixels, archived=archived)
    return [Radiograph.of(turned(whole.pixels, turn), whole.format).digest for turn in range(1, 8)]
