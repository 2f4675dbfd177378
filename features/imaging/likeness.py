"""Tells whether two pictures show the same exposure, whatever their windows and compression."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 96
#: In grey levels per pixel. A steeper edge weighs no more, as many films share their outlines.
STEEP = 2.0
#: The least ``agreement`` of two renderings of one exposure.
SAME_EXPOSURE = 0.8
#: The least ``agreement`` of one picture with itself at another resolution.
SAME_PICTURE = 0.95


def agreement(first: bytes, second: bytes) -> float:
    """The mean cosine between the gradients of two thumbnails, without its sign.

    A window changes a gradient's length but not its direction. Where either picture is flat, a
    window or a mask may have clipped it, so such places weigh little.
    """
    images = [Image.open(io.BytesIO(data)).convert("F") for data in (first, second)]
    # Reducing them at least by half averages out the noise of their compression.
    side = max(2, min(SIDE, *(max(image.size) // 2 for image in images)))
    one, other = (_gradients(image, side) for image in images)
    weights = np.minimum(np.minimum(abs(one), abs(other)), STEEP)
    if not weights.any():
        return 1.0
    return abs(float(np.average(np.cos(np.angle(one * other.conj())), weights=weights**2)))


def _gradients(image: Image.Image, side: int) -> NDArray[np.complex64]:
    grey = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))
    down, across = np.gradient(grey)
    return np.asarray(across + 1j * down, np.complex64)
