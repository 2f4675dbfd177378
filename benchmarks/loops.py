"""The floor for the kernels: each formula as a straightforward compiled loop over one pair."""

from typing import Any

import numpy as np
from numba import njit

from features.descriptors.gradients import ABSENT

compiled = njit(cache=True, fastmath=True)


@compiled
def _padded(picture: Any, margin: int, outside: float) -> Any:
    rows, columns = picture.shape
    padded = np.full((rows + 2 * margin, columns + 2 * margin), outside, np.float32)
    for row in range(rows):
        for column in range(columns):
            padded[row + margin, column + margin] = picture[row, column]
    return padded


@compiled
def distortion(x: Any, m: Any, radius: int, weight: int, threshold: int) -> float:
    rows, columns = x.shape
    distance = 0
    for row in range(rows):
        for column in range(columns):
            best: Any = threshold
            for r in range(max(row - radius, 0), min(row + radius + 1, rows)):
                for c in range(max(column - radius, 0), min(column + radius + 1, columns)):
                    d = np.int32(x[row, column]) - np.int32(m[r, c])
                    best = min(best, d * d + weight * ((r - row) ** 2 + (c - column) ** 2))
            distance += best
    return distance


@compiled
def unrolled_distortion(x: Any, m: Any, weight: int, threshold: int) -> float:
    """For a radius of 1 only, in a form that the compiler vectorises by itself."""
    padded = _padded(m, 1, 1000)
    distance: Any = 0.0
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            best = np.float32(threshold)
            for r in range(3):
                for c in range(3):
                    d = np.float32(x[row, column]) - padded[row + r, column + c]
                    best = min(best, d * d + np.float32(weight * ((r - 1) ** 2 + (c - 1) ** 2)))
            distance += best
    return distance


@compiled
def distorted_tangent(x: Any, m: Any, basis: Any, radius: float, threshold: int) -> float:
    """For a radius below 1 and no cost."""
    rows, columns = x.shape
    y = x.astype(np.float32)
    for t in range(len(basis)):
        alpha = np.float32(0)
        for row in range(rows):
            for column in range(columns):
                d = np.float32(m[row, column]) - np.float32(x[row, column])
                alpha += d * basis[t, row, column]
        for row in range(rows):
            for column in range(columns):
                y[row, column] += alpha * basis[t, row, column]
    distance, rest = 0.0, 1 - radius
    for row in range(rows):
        for column in range(columns):
            best = float(threshold)
            for r in range(max(row - 1, 0), min(row + 2, rows)):
                for c in range(max(column - 1, 0), min(column + 2, columns)):
                    near = rest * m[row, column] + radius * m[row, c]
                    far = rest * m[r, column] + radius * m[r, c]
                    best = min(best, (y[row, column] - rest * near - radius * far) ** 2)
            distance += best
    return distance


@compiled
def idm(x: Any, m: Any, cap: int) -> float:
    """For a window of 5 and a context of 3."""
    width, other_width = (x[:, 0, 0] != ABSENT).sum(), (m[:, 0, 0] != ABSENT).sum()
    x0, x1 = _padded(x[:width, :, 0], 1, 0), _padded(x[:width, :, 1], 1, 0)
    m0, m1 = _padded(m[:other_width, :, 0], 3, 0), _padded(m[:other_width, :, 1], 3, 0)
    inside = _padded(np.ones((width, x.shape[1])), 1, 0)
    distance: Any = 0.0
    for column in range(width):
        centre = max((2 * column * (other_width - 1) + width - 1) // (2 * (width - 1)), 0)
        for row in range(x.shape[1]):
            best = np.float32(cap or 2**30)
            for dx in range(5):
                for dy in range(5):
                    total = np.float32(0)
                    for c in range(3):
                        for r in range(3):
                            d0 = x0[column + c, row + r] - m0[centre + dx + c, row + dy + r]
                            d1 = x1[column + c, row + r] - m1[centre + dx + c, row + dy + r]
                            total += (d0 * d0 + d1 * d1) * inside[column + c, row + r]
                    best = min(best, total)
            distance += best
    return distance


@compiled
def ccf(x: Any, m: Any, shift: int) -> float:
    rows, columns = x.shape
    a, b = _padded(x - x.mean(), shift, 0), (m - m.mean()).astype(np.float32)
    best = np.float32(0)
    for dy in range(2 * shift + 1):
        for dx in range(2 * shift + 1):
            total = np.float32(0)
            for row in range(rows):
                for column in range(columns):
                    total += a[row + dy, column + dx] * b[row, column]
            best = max(best, total)
    return max(1 - best / np.sqrt((a * a).sum() * (b * b).sum()), 0)
