"""Finds the window of a grid of local features that is most like a template of 3 x 3 cells."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.regions.boxes import Floats, pool, unit

CELLS = 3
#: Windows are first tried this share of their size apart, but no closer than ``FINEST``.
STRIDE, FINEST = 0.4, 0.09
#: Then the best one moves by half a stride, and by half of that again, this many times.
ROUNDS = 3


def template_of(grid: Floats, box: Floats) -> NDArray[np.float32]:
    return np.asarray(unit(pool(grid, box, CELLS).ravel()), np.float32).reshape(CELLS, CELLS, -1)


def best_windows(
    template: Floats, grids: Floats, shapes: Floats, expected: Floats, pulls: Floats
) -> tuple[Floats, Floats]:
    """For each grid the best box, and its cost: 1 - cosine + pull * |centre - expected|^2.

    ``shapes`` holds the widths and heights to start from, grids x shapes x 2.
    """
    boxes, costs = np.empty((len(grids), 4)), np.empty(len(grids))
    shapes, expected, pulls = (
        np.array(a, np.float64, order="C") for a in (shapes, expected, pulls)
    )
    grids = np.ascontiguousarray(grids, np.float32)
    _search(template, grids, shapes, expected, pulls, boxes, costs)
    return boxes, costs


@njit(nogil=True, cache=True, error_model="numpy")
def _search(
    template: Any, grids: Any, shapes: Any, expected: Any, pulls: Any, boxes: Any, costs: Any
) -> None:
    side, channels = grids.shape[1], grids.shape[3]
    sums = np.zeros((side + 1, side + 1, channels), np.float32)
    corners = np.empty((CELLS + 1, CELLS + 1, channels), np.float32)
    for n in range(len(grids)):
        _integrate(grids[n], sums)
        pull = expected[0], expected[1], pulls[n]
        best = np.inf, 0.5, 0.5, 1.0, 1.0
        for width, height in shapes[n]:
            across, down = _count(width), _count(height)
            for i in range(down):
                for j in range(across):
                    x, y = _spaced(j, across, width), _spaced(i, down, height)
                    tried = _tried(template, sums, corners, pull, x, y, width, height)
                    best = tried if tried[0] < best[0] else best
        for turn in range(2 * ROUNDS):
            _, x, y, width, height = best
            step = STRIDE / 2 ** (1 + turn // 2)
            for right, lower, wider in _MOVES:
                moved = x + right * step * width, y + lower * step * height
                grown = width * (1 + wider * step), height * (1 + wider * step)
                if np.sqrt(grown[0] * grown[1]) >= 0.8 * np.sqrt(shapes[n, 0, 0] * shapes[n, 0, 1]):
                    tried = _tried(template, sums, corners, pull, *(moved + grown))
                    best = tried if tried[0] < best[0] else best
        costs[n], x, y, width, height = best
        boxes[n] = x - width / 2, y - height / 2, x + width / 2, y + height / 2


_MOVES = (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)


@njit(nogil=True, cache=True)
def _count(size: float) -> int:
    return int(np.ceil(max(1 - size, 0) / max(STRIDE * size, FINEST))) + 1


@njit(nogil=True, cache=True)
def _spaced(number: int, count: int, size: float) -> float:
    return size / 2 + (1 - size) * number / max(count - 1, 1)


@njit(nogil=True, cache=True)
def _integrate(grid: Any, sums: Any) -> None:
    for i in range(len(grid)):
        for j in range(len(grid)):
            for k in range(grid.shape[2]):
                sums[i + 1, j + 1, k] = (
                    grid[i, j, k] + sums[i, j + 1, k] + sums[i + 1, j, k] - sums[i, j, k]
                )


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _tried(
    template: Any, sums: Any, corners: Any, pull: Any, x: Any, y: Any, width: Any, height: Any
) -> Any:
    """The window's cost, centre and size, once it lies inside the grid."""
    side, channels = len(sums) - 1, sums.shape[2]
    width, height = min(width, 1.0), min(height, 1.0)
    x, y = min(max(x, width / 2), 1 - width / 2), min(max(y, height / 2), 1 - height / 2)
    for a in range(CELLS + 1):
        v = (y + height * (a / CELLS - 0.5)) * side
        i = min(int(v), side - 1)
        for b in range(CELLS + 1):
            u = (x + width * (b / CELLS - 0.5)) * side
            j = min(int(u), side - 1)
            right, lower = np.float32(u - j), np.float32(v - i)
            for k in range(channels):
                above = sums[i, j, k] + right * (sums[i, j + 1, k] - sums[i, j, k])
                below = sums[i + 1, j, k] + right * (sums[i + 1, j + 1, k] - sums[i + 1, j, k])
                corners[a, b, k] = above + lower * (below - above)
    product = length = np.float32(0)
    for a in range(CELLS):
        for b in range(CELLS):
            for k in range(channels):
                cell = corners[a + 1, b + 1, k] - corners[a, b + 1, k]
                cell -= corners[a + 1, b, k] - corners[a, b, k]
                product += cell * template[a, b, k]
                length += cell * cell
    astray = pull[2] * ((x - pull[0]) ** 2 + (y - pull[1]) ** 2)
    return 1 - product / np.sqrt(length + 1e-9) + astray, x, y, width, height
