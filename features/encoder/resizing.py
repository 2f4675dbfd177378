"""Pillow's bicubic resizing of a grey picture, bit for bit and several times as fast."""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.distances import simd
from features.distances.scan import frozen
from features.engine.types import Picture

#: Weights are whole numbers, in units of 2^-BITS.
BITS, LANES = 22, 8


def resized(picture: Picture, rows: int, columns: int) -> Picture:
    """Each side is resized and rounded in turn. As in Pillow, a tall picture's height is first."""
    tall = len(picture) - rows > max(2 * (picture.shape[1] - columns), 0)
    picture = picture.T if tall else picture
    for size in (rows, columns) if tall else (columns, rows):
        picture = _resized_rows(frozen(picture), *_taps(picture.shape[1], size))
    return picture.T if tall else picture


@lru_cache(maxsize=256)
def _taps(given: int, wanted: int) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """For each new pixel, the first old one that it reads, and the weights from there on."""
    step = given / wanted
    stretch, centres = max(step, 1), (np.arange(wanted) + 0.5) * step
    firsts = (centres - 2 * stretch + 0.5).astype(np.intp).clip(0)
    ends = (centres + 2 * stretch + 0.5).astype(np.intp).clip(max=given)
    places = firsts[:, None] + np.arange((ends - firsts).max())
    x = np.abs((places - centres[:, None] + 0.5) * (1 / stretch))
    # Keys's cubic, with a = -1/2.
    weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)
    weights *= (x < 2) & (places < ends[:, None])
    weights /= weights.cumsum(axis=1)[:, -1:]
    whole = np.trunc(weights * 2**BITS + np.copysign(0.5, weights))
    return firsts, simd.in_blocks(whole, LANES, np.int32)


@njit(nogil=True, cache=True)
def _resized_rows(picture: Picture, firsts: Any, weights: Any) -> Picture:
    """Each resized row becomes a column."""
    (height, width), (count, taps) = picture.shape, weights.shape
    turned, line = np.empty((count, height), np.uint8), np.zeros(width + taps, np.int32)
    for row in range(height):
        for at in range(width):
            line[at] = picture[row, at]
        for at in range(count):
            sums = simd.full(LANES, np.int32(0))
            for tap in range(0, taps, LANES):
                pixels = simd.load(line, firsts[at] + tap, LANES)
                sums += pixels * simd.load(weights, at * taps + tap, LANES)
            turned[at, row] = min(max(simd.total(sums) + (1 << BITS - 1) >> BITS, 0), 255)
    return turned
