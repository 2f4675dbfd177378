"""Seeded cases with known answers, for the search by region."""

import numpy as np
from PIL import Image

from features.descriptors.icons import aspect, scale
from features.engine.types import Box, Picture, Scalar
from features.regions.boxes import Floats, frame

SIDE = 72
CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 4


def icon(picture: Picture) -> tuple[Picture, Scalar]:
    return scale(picture, size=SIDE), aspect(picture)


def crop(picture: Picture, seed: int) -> tuple[Picture, Box]:
    """15 to 40 % of the area, anywhere, at 0.6 to 1.6 times the size and in another contrast."""
    random = np.random.default_rng(seed)
    area, shape = random.uniform(0.15, 0.4), np.exp(random.uniform(-0.3, 0.3))
    size = np.sqrt(area * np.array([shape, 1 / shape]))
    corner = random.uniform(0, 1 - size)
    box, full = np.concatenate([corner, corner + size]), np.array(picture.shape[::-1])
    pixels = np.rint(size * full * np.exp(random.uniform(-0.5, 0.5))).astype(int).tolist()
    cut = Image.fromarray(picture).resize(
        pixels, Image.Resampling.BICUBIC, (*box * [*full, *full],)
    )
    return _in_other_contrast(np.asarray(cut), random), box


def moved(picture: Picture, seed: int) -> tuple[Picture, Floats]:
    """Shifted by up to 10 %, turned by up to 15 degrees and scaled within 15 %, with the pose.

    The contrast changes too, and what comes into view is black.
    """
    random = np.random.default_rng(seed)
    turn = random.uniform(0.85, 1.15) * np.exp(1j * np.radians(random.uniform(-15, 15)))
    shift, size = random.uniform(-0.1, 0.1, 2), np.array(picture.shape[::-1])
    centre, back = complex(*size / 2), 1 / turn
    origin = centre - back * (centre + complex(*shift * size))
    matrix = back.real, -back.imag, origin.real, back.imag, back.real, origin.imag
    image = Image.fromarray(picture).transform(
        size.tolist(), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    )
    pose = np.array([turn.real, turn.imag, *shift * frame(aspect(picture))])
    return _in_other_contrast(np.asarray(image), random), pose


def miss(found: Floats, true: Floats, picture: Picture) -> float:
    """How far apart two poses put the centres of the picture's quarters, over its width."""
    width, height = frame(aspect(picture))
    error, points = found - true, CORNERS.real * width + 1j * CORNERS.imag * height
    return float(np.abs(complex(*error[:2]) * points + complex(*error[2:])).mean() / width)


def _in_other_contrast(picture: Picture, random: np.random.Generator) -> Picture:
    gamma, gain = np.exp(random.uniform(-0.35, 0.35)), random.uniform(0.6, 1)
    grey = (picture / 255) ** gamma * gain + random.uniform(0, 1 - gain)
    return np.rint(255 * grey).astype(np.uint8)
