"""The one way in for uploads, imports and notebooks."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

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
    render: grey.Renderer = grey.render,
) -> Radiograph:
    """Reads a file, whatever its name, or raises ``UnreadableImage`` with the reason.

    A DICOM file that states a modality outside ``modalities`` raises ``OtherModality``.
    """
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    format = _format(data)
    try:
        if format == "DICOM":
            from features.imaging.dicom import read_dicom  # pydicom is slow to import.

            radiograph = read_dicom(data, max_pixels, modalities, render)
        else:
            radiograph = read_raster(data, format, max_pixels, render)
    except (UnreadableImage, MemoryError, ImportError):
        raise
    except Exception:
        # Decoders raise every kind of error at damaged files, some with header text in them.
        raise UnreadableImage(f"The {format} file is truncated or damaged.") from None
    if radiograph.pixels.min() == radiograph.pixels.max():
        raise BlankImage("The image is constant: every pixel has the same value.")
    return radiograph.masked(masks)


def read_reduced(
    data: bytes,
    *,
    max_pixels: int = MAX_PIXELS,
    modalities: Collection[str] | None = None,
    masks: Sequence[Box] = (),
) -> Radiograph:
    """Reads and reduces, so that a decoder process sends back a megabyte at most."""
    whole = read_radiograph(data, max_pixels=max_pixels, modalities=modalities, masks=masks)
    return whole.reduced()


def _format(data: bytes) -> str:
    if not data:
        raise UnreadableImage("The file is empty.")
    # DICOM goes first, because its preamble may hold a TIFF header.
    if _DICOM.match(data):
        return "DICOM"
    return raster_format(data)
