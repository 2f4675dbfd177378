"""This process's pool of decoders, through which every image file is read."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.conf import settings

from features.imaging import Radiograph, read_reduced
from features.imaging.pool import DecoderPool
from features.mirror import draw
from features.parallel import cores
from retrieval.archive import files
from retrieval.archive.models import Image

T = TypeVar("T")


def decoders() -> DecoderPool:
    return _pool(os.getpid())


@cache
def _pool(process: int) -> DecoderPool:
    return DecoderPool(
        cores(), seconds=settings.IRMA_DECODE_SECONDS, memory=settings.IRMA_DECODE_MEMORY
    )


def decode(data: bytes) -> Radiograph:
    """An upload's picture, reduced to ROOT and perhaps coarse. Raises UnreadableImage."""
    return decoders().call(read_reduced, data, max_pixels=settings.IRMA_MAX_PIXELS, coarse=True)


def original_of(image: Image) -> tuple[bytes, dict[str, Any]]:
    """An image's file, and the keywords for ``draw``. All derived pictures start here."""
    reading = {"max_pixels": settings.IRMA_MAX_PIXELS, "masks": image.masks, "archived": True}
    return files.read_original(image.checksum), reading | {"mirrored": image.mirrored}


def from_original(image: Image, reader: Callable[..., T]) -> T:
    """What a reader makes of an image's file. Raises UnreadableImage or FileNotFoundError."""
    data, reading = original_of(image)
    drawn: Callable[..., T] = draw
    return decoders().call(drawn, reader, data, **reading)


def decode_original(image: Image) -> Radiograph:
    return from_original(image, read_reduced)
