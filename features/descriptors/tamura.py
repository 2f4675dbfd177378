"""Tamura's texture features (Tamura et al. 1978), per pixel and as a joint histogram."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.descriptors.gradients import derivatives
from features.descriptors.icons import check_picture
from features.engine.methods import method
from features.engine.types import Histogram, Maps, Picture

#: Coarseness compares boxes of side 2 to 2 ** SCALES.
SCALES = 5
#: The side of the window that contrast is measured in.
WINDOW = 13
CONTRASTS = DIRECTIONS = 8
BINS = (SCALES + 1) * CONTRASTS * DIRECTIONS


@method()
def tamura_maps(picture: Picture) -> Maps:
    """Tamura's coarseness (0 to 5), contrast (grey values) and direction (degrees) of each pixel.

    The picture continues past its border with its edge pixels.
    """
    check_picture(picture)
    picture = picture.copy()  # Writable and C-ordered, so that each kernel is compiled once.
    maps = np.empty((3, *picture.shape), np.float32)
    _coarseness(np.pad(picture, 2**SCALES, "edge").astype(np.int32), maps[0])
    _contrast(np.pad(picture, WINDOW // 2, "edge"), maps[1])
    across, down = derivatives(picture)
    np.arctan2(down, across, out=maps[2])
    _fold_to_degrees(maps[2].reshape(-1))
    return maps


@method()
def tamura(picture: Picture) -> Histogram:
    """The joint histogram of Tamura's coarseness, contrast and direction: 6 x 8 x 8 bins.

    Contrast is binned by octaves. Direction bins are centred on the multiples of 22.5 degrees.
    """
    maps = tamura_maps(picture).reshape(3, -1)
    return (_count(maps) / picture.size).astype(np.float32)


@njit(nogil=True, cache=True)
def _coarseness(sums: NDArray[np.int32], out: NDArray[np.float32]) -> None:
    """The k at which the means of the boxes of side 2^k on either side differ most, else 0.

    ``sums`` starts as the padded picture. At scale k it holds, in place, the sum of the box whose
    top left corner is at each position.
    """
    rows, columns = out.shape
    margin = 2**SCALES
    best = np.zeros((rows, columns), np.int32)
    doubled = np.empty(sums.shape[1], np.int32)
    out[:] = 0
    for k in range(1, SCALES + 1):
        side, half = 2**k, 2 ** (k - 1)
        for row in range(len(sums) - half):
            upper, lower = sums[row], sums[row + half]
            for column in range(len(upper)):
                doubled[column] = upper[column] + lower[column]
            beside = doubled[half:]
            for column in range(len(beside)):
                upper[column] = doubled[column] + beside[column]
        # Sums of boxes of different sides compare as means once scaled to the largest box.
        weight = np.int32(4 ** (SCALES - k))
        for row in range(rows):
            centre = row + margin
            left, right = sums[centre - half, margin - side :], sums[centre - half, margin:]
            above, below = sums[centre - side, margin - half :], sums[centre, margin - half :]
            most, scale = best[row], out[row]
            for column in range(columns):
                across = abs(np.int32(left[column] - right[column]))
                down = abs(np.int32(above[column] - below[column]))
                difference = np.int32(max(across, down) * weight)
                scale[column] = np.float32(k) if difference > most[column] else scale[column]
                most[column] = max(most[column], difference)


@njit(nogil=True, cache=True, error_model="numpy")
def _contrast(padded: Picture, out: NDArray[np.float32]) -> None:
    """variance / (fourth central moment)^(1/4) in each window.

    The moments come from integer sums of powers, which cancel exactly where floats would leave
    noise in the flat background.
    """
    n = WINDOW * WINDOW
    strips = np.zeros((4, padded.shape[1]), np.int64)
    sums = np.empty((4, out.shape[1]), np.int64)
    for row in range(WINDOW - 1):
        _add_powers(strips, padded[row], 1)
    for row in range(len(out)):
        _add_powers(strips, padded[row + WINDOW - 1], 1)
        for power in range(4):
            strip, window = strips[power], sums[power]
            for column in range(len(window)):
                total = 0
                for step in range(WINDOW):
                    total += strip[column + step]
                window[column] = total
        for column in range(out.shape[1]):
            s1, s2, s3, s4 = sums[0, column], sums[1, column], sums[2, column], sums[3, column]
            second = np.float32(n * s2 - s1 * s1)
            fourth = np.float32(n**3 * s4 - s1 * (4 * n * n * s3 - s1 * (6 * n * s2 - 3 * s1 * s1)))
            out[row, column] = second / (
                np.float32(n) * np.sqrt(np.sqrt(max(fourth, np.float32(1))))
            )
        _add_powers(strips, padded[row], -1)


@njit(nogil=True, cache=True)
def _add_powers(strips: NDArray[np.int64], greys: Picture, sign: int) -> None:
    """Add the first four powers of a row, centred on mid-grey to keep their products in range."""
    for column in range(len(greys)):
        grey = np.int64(greys[column]) - 128
        square = grey * grey
        strips[0, column] += sign * grey
        strips[1, column] += sign * square
        strips[2, column] += sign * square * grey
        strips[3, column] += sign * square * square


@njit(nogil=True, cache=True)
def _fold_to_degrees(angles: NDArray[np.float32]) -> None:
    half_turn = np.float32(np.pi)
    for i in range(len(angles)):
        angle = angles[i] + half_turn if angles[i] < 0 else angles[i]
        angles[i] = angle * np.float32(180 / np.pi) if angle < half_turn else np.float32(0)


@njit(nogil=True, cache=True)
def _count(maps: NDArray[np.float32]) -> NDArray[np.int64]:
    bins = np.empty(maps.shape[1], np.uint16)
    for i in range(len(bins)):
        contrast = 0
        for octave in range(CONTRASTS - 1):
            contrast += maps[1, i] >= np.float32(1 << octave)
        direction = np.int32(maps[2, i] * np.float32(DIRECTIONS / 180) + np.float32(0.5))
        bins[i] = (
            np.int32(maps[0, i]) * CONTRASTS + contrast
        ) * DIRECTIONS + direction % DIRECTIONS
    counts = np.zeros(BINS, np.int64)
    for number in bins:
        counts[number] += 1
    return counts
