"""The floor for the kernels: each formula as a straightforward compiled loop over one pair."""

from typing import Any

import numpy as np
from numba import njit

from features.descriptors.gradients import ABSENT

compiled = njit(cache=True, fastmath=True)


@compiled
def distortion(x: Any, m: Any, radius: int, weight: int, threshold: int) -> float:
    rows, columns = x.shape
    distance = 0
    for row in range(rows):
        for column in range(columns):
            best = threshold
            for r in range(max(row - radius, 0), min(row + radius + 1, rows)):
                for c in range(max(column - radius, 0), min(column + radius + 1, columns)):
                    d = np.int32(x[row, column]) - np.int32(m[r, c])
                    best = min(best, d * d + weight * ((r - row) ** 2 + (c - column) ** 2))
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
def idm(x: Any, m: Any, reach: int, half: int, cap: int) -> float:
    width, other_width = (x[:, 0, 0] != ABSENT).sum(), (m[:, 0, 0] != ABSENT).sum()
    rows, margin = x.shape[1], reach + half
    padded = np.zeros((other_width + 2 * margin, rows + 2 * margin, 2), np.int32)
    padded[margin:-margin, margin:-margin] = m[:other_width]
    distance = 0
    for column in range(width):
        centre = (2 * column * (other_width - 1) + width - 1) // (2 * (width - 1))
        for row in range(rows):
            best = cap or 2**30
            for dx in range(margin + centre - column - reach, margin + centre - column + reach + 1):
                for dy in range(margin - reach, margin + reach + 1):
                    total = 0
                    for c in range(max(column - half, 0), min(column + half + 1, width)):
                        for r in range(max(row - half, 0), min(row + half + 1, rows)):
                            total += (x[c, r, 0] - padded[c + dx, r + dy, 0]) ** 2
                            total += (x[c, r, 1] - padded[c + dx, r + dy, 1]) ** 2
                    best = min(best, total)
            distance += best
    return distance


@compiled
def ccf(x: Any, m: Any, shift: int) -> float:
    rows, columns = x.shape
    a, b = (x - x.mean()).astype(np.float32), (m - m.mean()).astype(np.float32)
    best = np.float32(0)
    for dy in range(-shift, shift + 1):
        for dx in range(-shift, shift + 1):
            total = np.float32(0)
            for row in range(max(-dy, 0), min(rows - dy, rows)):
                for column in range(max(-dx, 0), min(columns - dx, columns)):
                    total += a[row + dy, column + dx] * b[row, column]
            best = max(best, total)
    return max(1 - best / np.sqrt((a * a).sum() * (b * b).sum()), 0)
