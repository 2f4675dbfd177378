"""This process's pool of decoders, through which every image file is read."""

import os
from functools import cache

from django.conf import settings

from features.imaging import Radiograph, read_reduced
from features.imaging.pool import DecoderPool
from features.parallel import cores
from retrieval.archive import files


def decoders() -> DecoderPool:
    return _pool(os.getpid())


@cache
def _pool(process: int) -> DecoderPool:
    return DecoderPool(
        cores(), seconds=settings.IRMA_DECODE_SECONDS, memory=settings.IRMA_DECODE_MEMORY
    )


def decode(data: bytes) -> Radiograph:
    """A file's picture, reduced to ROOT. Raises UnreadableImage."""
    return decoders().call(read_reduced, data, max_pixels=settings.IRMA_MAX_PIXELS)


def decode_original(checksum: str) -> Radiograph:
    return decode(files.read(files.original_name(checksum)))
