"""Castelli's global texture features (Castelli et al. 1998)."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.descriptors.cooccurrence import pixel_pairs
from features.descriptors.icons import check_picture
from features.engine.methods import method
from features.engine.types import Picture, Vector

RINGS = 4
GREYS = np.arange(256.0)

Floats = NDArray[np.float64]


@method()
def castelli(picture: Picture) -> Vector:
    """Castelli's 43 texture values.

    In order: fractal dimension, coarseness and grey entropy; Moran's autocorrelation on the rings
    of radius 1 to 4, raw and then centred; and the mean, contrast, angular second moment and
    entropy of the grey differences at distances 1 and 2, each at four angles.
    """
    check_picture(picture)
    greys = _histogram(picture.flatten())
    mean = float(greys @ GREYS)
    variance = float(greys @ (GREYS - mean) ** 2)
    overall = np.array([_fractal_dimension(picture), 1 - 1 / (1 + variance), _entropy(greys)])
    parts = [overall, _moran(picture, mean, variance), _difference_statistics(picture)]
    return np.concatenate(parts, dtype=np.float32)


def _fractal_dimension(picture: Picture) -> float:
    """Differential box counting: how fast the boxes that cover the grey surface multiply."""
    side = min(picture.shape)
    if side < 4:
        return 2.0
    low = high = picture
    boxes_per_block: list[float] = []
    while min(low.shape) >= 2:
        low, high = _halve(low, np.minimum), _halve(high, np.maximum)
        height = np.float32(256 * 2 ** (len(boxes_per_block) + 1) / side)
        boxes_per_block.append((np.floor(high / height) - np.floor(low / height)).mean() + 1.0)
    octaves = np.arange(len(boxes_per_block)) - (len(boxes_per_block) - 1) / 2
    # The blocks alone multiply by 4 an octave, which is the dimension 2 of a flat surface.
    return float(2 - octaves @ np.log2(boxes_per_block) / (octaves @ octaves))


def _halve(picture: Picture, extreme: np.ufunc) -> Picture:
    rows = extreme(picture[:-1:2], picture[1::2])
    return np.asarray(extreme(rows[:, :-1:2], rows[:, 1::2]))


def _moran(picture: Picture, mean: float, variance: float) -> Floats:
    """The mean product of a pixel and those on a square ring around it, over its mean square."""
    squares = _square_sums(np.pad(picture, RINGS, "edge"))
    product, neighbour = np.diff(squares) / (8 * np.arange(1, RINGS + 1) * picture.size)
    raw = product / (variance + mean**2 or 1)
    centred = (product - mean * neighbour) / (variance or np.inf)
    return np.concatenate([raw, centred])


@njit(nogil=True, cache=True)
def _square_sums(padded: Picture) -> NDArray[np.int64]:
    """For radius 0 to 4, sums over all pixels: of pixel x square around it, and of the square."""
    columns = padded.shape[1] - 2 * RINGS
    totals = np.zeros((2, RINGS + 1), np.int64)
    strips, squares = np.empty(padded.shape[1], np.uint16), np.empty(columns, np.uint16)
    for row in range(RINGS, len(padded) - RINGS):
        pixels = padded[row, RINGS:]
        for radius in range(RINGS + 1):
            above, below = padded[row - radius], padded[row + radius]
            for column in range(len(strips)):
                grown = strips[column] + above[column] + below[column]
                strips[column] = grown if radius else above[column]
            squares[:] = 0
            for start in range(RINGS - radius, RINGS + radius + 1):
                shifted = strips[start:]
                for column in range(columns):
                    squares[column] += shifted[column]
            products = plain = np.int64(0)
            for column in range(columns):
                products += np.int64(pixels[column]) * np.int64(squares[column])
                plain += np.int64(squares[column])
            totals[0, radius] += products
            totals[1, radius] += plain
    return totals


def _difference_statistics(picture: Picture) -> Floats:
    histograms = np.array(
        [
            _histogram((np.maximum(first, second) - np.minimum(first, second)).ravel())
            for distance in (1, 2)
            for first, second in pixel_pairs(picture, distance)
        ]
    )
    moments = [histograms @ GREYS, histograms @ GREYS**2, (histograms**2).sum(axis=1)]
    return np.column_stack([*moments, _entropy(histograms)]).ravel()


@njit(nogil=True, cache=True)
def _histogram(greys: NDArray[np.uint8]) -> Floats:
    # Four tables in turn, because runs of one grey would otherwise wait on a single counter.
    counts = np.zeros((4, 256), np.int64)
    for i in range(len(greys)):
        counts[i & 3, greys[i]] += 1
    return np.asarray(counts.sum(axis=0) / len(greys))


def _entropy(histograms: Floats) -> Floats:
    """In bits, along the last axis."""
    return np.asarray(-(histograms * np.log2(np.where(histograms, histograms, 1))).sum(axis=-1))
