"""Reads an image file of any supported format into one upright 8-bit picture."""

from features.imaging.errors import (
    BlankImage,
    NotOneImage,
    OtherModality,
    UnreadableImage,
    UnwantedImage,
)
from features.imaging.identity import real_id
from features.imaging.modalities import PROJECTION_MODALITIES
from features.imaging.radiograph import Radiograph
from features.imaging.reading import MAX_PIXELS, read_radiograph, read_reduced

__all__ = [
    "MAX_PIXELS",
    "PROJECTION_MODALITIES",
    "BlankImage",
    "NotOneImage",
    "OtherModality",
    "Radiograph",
    "UnreadableImage",
    "UnwantedImage",
    "read_radiograph",
    "read_reduced",
    "real_id",
]
