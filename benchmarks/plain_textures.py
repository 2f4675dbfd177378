"""Tamura's and Castelli's features as straightforward SciPy: a yardstick, and the tests' oracle."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats

from features.engine.types import Picture

Floats = NDArray[np.float64]


def tamura_maps(picture: Picture) -> Floats:
    grey = picture.astype(float)
    padded = np.pad(grey, 32, "edge")
    differences = [np.zeros_like(grey)]
    for half in (1, 2, 4, 8, 16):
        means = ndimage.uniform_filter(padded, 2 * half)
        down, across = (np.roll(means, half, axis) - np.roll(means, -half, axis) for axis in (0, 1))
        differences.append(np.maximum(abs(down), abs(across))[32:-32, 32:-32])
    m1, m2, m3, m4 = (ndimage.uniform_filter(grey**p, 13, mode="nearest") for p in (1, 2, 3, 4))
    fourth = m4 - 4 * m3 * m1 + 6 * m2 * m1**2 - 3 * m1**4
    contrast = np.maximum(m2 - m1**2, 0) / np.maximum(fourth, 1e-4) ** 0.25
    angle = np.arctan2(*(ndimage.sobel(grey, axis, mode="nearest") for axis in (0, 1)))
    return np.array([np.argmax(differences, axis=0), contrast, np.degrees(angle) % 180])


def tamura_histogram(maps: Floats) -> Floats:
    contrast = np.digitize(maps[1], [1, 2, 4, 8, 16, 32, 64])
    direction = np.rint(maps[2] / 22.5).astype(int) % 8
    bins = np.ravel_multi_index((maps[0].astype(int), contrast, direction), (6, 8, 8))
    return np.bincount(bins.ravel(), minlength=384) / bins.size


def castelli(picture: Picture) -> Floats:
    grey = picture.astype(float)
    entropy = stats.entropy(np.bincount(picture.ravel()), base=2)
    values = [_fractal_dimension(grey), 1 - 1 / (1 + grey.var()), entropy]
    values += [_moran(x, radius) for x in (grey, grey - grey.mean()) for radius in (1, 2, 3, 4)]
    for d in (1, 2):
        for step in ((0, d), (-d, d), (d, 0), (d, d)):
            first, second = pairs(picture.astype(int), *step)
            difference = abs(first - second)
            shares = np.bincount(difference.ravel()) / difference.size
            values += [difference.mean(), (difference**2).mean(), shares @ shares]
            values.append(stats.entropy(shares, base=2))
    return np.array(values)


def pairs(grey: NDArray[np.int64], down: int, right: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pixel that has a partner ``down`` and ``right`` of it, and those partners."""
    rows = slice(max(-down, 0), len(grey) - max(down, 0))
    inside = rows, slice(grey.shape[1] - right)
    return grey[inside], np.roll(grey, (-down, -right), (0, 1))[inside]


def _fractal_dimension(grey: Floats) -> float:
    side = min(grey.shape)
    sizes, counts = 2 ** np.arange(1, side.bit_length()), []
    for size in sizes:
        rows, columns = np.array(grey.shape) // size
        blocks = grey[: rows * size, : columns * size].reshape(rows, size, columns, size)
        boxes = np.floor(blocks * side / (256 * size))
        counts.append((np.ptp(boxes, axis=(1, 3)) + 1).mean() * (side / size) ** 2)
    return float(np.polyfit(-np.log(sizes), np.log(counts), 1)[0])


def _moran(x: Floats, radius: int) -> float:
    ring = np.pad(np.zeros((2 * radius - 1,) * 2), 1, constant_values=1 / (8 * radius))
    return float((x * ndimage.correlate(x, ring, mode="nearest")).sum() / ((x * x).sum() or 1))
