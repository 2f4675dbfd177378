"""Gets samples of more than 8 bits out of Pillow whole, by choosing how it unpacks them."""

import re
import sys

import numpy as np
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION, TiffImageFile

from features.imaging.errors import UnreadableImage
from features.imaging.grey import Stored

_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def check_layout(image: TiffImageFile) -> None:
    """Pillow takes deep planes for 8-bit ones, and returns noise without complaint."""
    tags = image.tag_v2
    if (
        tags.get(PLANAR_CONFIGURATION) == 2
        and len(image.getbands()) > 1
        and tags[BITSPERSAMPLE][0] > 8
    ):
        raise UnreadableImage("The TIFF has 16-bit colour in separate planes; save it as grey.")


def deep_grey(image: ImageFile) -> Stored:
    tile = image.tile[0]
    if tile.codec_name == "ppm":
        # Pillow would rescale a 10- or 12-bit PGM pixel by pixel, in Python.
        image.tile = [tile._replace(codec_name="raw", args="I;16B")]
    mode = _raw_mode(image)
    if mode == "I" and image.mode.startswith("I;16"):
        # Pillow cuts the mode down to one letter when a TIFF calls its only plane separate.
        return _unpack(image, image.mode)
    if tile.codec_name == "libtiff" and mode.endswith(("BS", "BF")):
        # libtiff has put the bytes in this machine's order, and Pillow would swap them again.
        return _unpack(image, mode.replace("B", "N"))
    stored = np.asarray(image)
    return stored.astype(np.uint16) if image.format == "PPM" else stored


def is_deep_colour(image: ImageFile) -> bool:
    return bool(re.fullmatch(r"(LA|RGB[AX]?);16[BLN]", _raw_mode(image)))


def deep_colour(image: ImageFile, again: ImageFile) -> Stored:
    """Rows x columns x channels, from two openings of one file.

    Pillow keeps each sample's high byte, which leaves 16 levels of a 12-bit picture. Told the
    wrong byte order, it keeps the low one.
    """
    mode = _raw_mode(image)
    if mode == "LA;16B":
        return _unpack(image, "RGBA").view(">u2")  # Four bytes a pixel, copied as they are.
    channels = np.asarray(image).astype(np.uint16)
    channels <<= 8
    channels |= _unpack(again, mode[:-1] + _OTHER_BYTE[mode[-1]])
    return channels


def _raw_mode(image: ImageFile) -> str:
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _unpack(image: ImageFile, mode: str) -> Stored:
    image.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in image.tile
    ]
    return np.asarray(image)
