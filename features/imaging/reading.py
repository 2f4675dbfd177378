"""The one way in for uploads, imports and notebooks."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from features.imaging import grey
from features.imaging.errors import BlankImage, UnreadableImage
from features.imaging.radiograph import Box, Radiograph
from features.imaging.raster import raster_format, read_raster

MAX_PIXELS = 100_000_000

# A file without a preamble opens with the magic word, with an early tag of group 0002 or 0008
# in either byte order, or with the command set that it was received with.
_DICOM = re.compile(
    rb"(.{128})?DICM|[\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20]|\0{4}\x04\0{3}", re.DOTALL
)


def read_radiograph(
    source: bytes | Path,
    *,
    max_pixels: int = MAX_PIXELS,
    modalities: Collection[str] | None = None,
    masks: Sequence[Box] = (),
    archived: bool = False,
    render: grey.Renderer = grey.render,
    coarse: bool = False,
) -> Radiograph:
    """Reads a file, whatever its name, or raises ``UnreadableImage`` with the reason.

    ``modalities`` says that the file is being taken in: a DICOM file of another modality, or one
    that is no radiograph of a patient, then raises ``UnwantedImage``. An ``archived`` file is shown
    as far as it goes, even if it is cut short. ``coarse`` allows a ``Radiograph.coarse``, which is
    enough to search with but must not be archived.
    """
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    format = _format(data)
    try:
        if format == "DICOM":
            from features.imaging.dicom import read_dicom  # pydicom is slow to import.

            radiograph = read_dicom(data, max_pixels, modalities, render, archived, coarse)
        else:
            radiograph = read_raster(data, format, max_pixels, render, archived)
    except (UnreadableImage, MemoryError, ImportError):
        raise
    except Exception:
        # Decoders raise every kind of error at damaged files, some with header text in them.
        raise UnreadableImage(f"The {format} file is truncated or damaged.") from None
    # A few rows are enough to clear most pictures.
    if not any(np.ptp(radiograph.pixels[::step]) for step in (64, 1)):
        raise BlankImage("The image is constant: every pixel has the same value.")
    return radiograph.masked(masks)


def read_reduced(
    data: bytes,
    *,
    max_pixels: int = MAX_PIXELS,
    modalities: Collection[str] | None = None,
    masks: Sequence[Box] = (),
    archived: bool = False,
    coarse: bool = False,
) -> Radiograph:
    """Reads and reduces, so that a decoder process sends back a megabyte at most."""
    whole = read_radiograph(
        data,
        max_pixels=max_pixels,
        modalities=modalities,
        masks=masks,
        archived=archived,
        coarse=coarse,
    )
    return whole.reduced()


def is_dicom(head: bytes) -> bool:
    return bool(_DICOM.match(head))


def _format(data: bytes) -> str:
    if not data:
        raise UnreadableImage("The file is empty.")
    # DICOM goes first, because its preamble may hold a TIFF header.
    if is_dicom(data):
        return "DICOM"
    return raster_format(data)
