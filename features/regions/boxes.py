"""Geometry. A box is left, top, right, bottom, and a point x, y, as fractions of the picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.floating[Any]]


def centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Floats) -> Floats:
    return boxes[..., 2:] - boxes[..., :2]


def around(centre: Floats, size: Floats) -> Floats:
    """Boxes of that size, moved and cut as far as they must be to lie inside the picture."""
    half = np.minimum(size, 1) / 2
    centre = np.clip(centre, half, 1 - half)
    return np.concatenate([centre - half, centre + half], axis=-1).clip(0, 1)


def overlap(first: Floats, second: Floats) -> Floats:
    """Intersection over union."""
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(
        first[..., :2], second[..., :2]
    )
    shared = sides.clip(0).prod(axis=-1)
    return np.asarray(shared / (sizes(first).prod(axis=-1) + sizes(second).prod(axis=-1) - shared))


def frame(aspect: Floats) -> Floats:
    """Width and height of a picture of area 1, from the logarithm of their ratio."""
    return np.asarray(np.exp(aspect * np.array([0.5, -0.5])))


def cut(picture: NDArray[Any], box: Floats, side: int) -> NDArray[np.float32]:
    """A square picture's box, resampled to ``side`` x ``side``."""
    left, top, right, bottom = (box * len(picture)).tolist()
    whole = Image.fromarray(picture.astype(np.float32))
    return np.array(
        whole.resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom))
    )


def pool(grid: NDArray[Any], box: Floats, cells: int) -> NDArray[np.float32]:
    """The mean of a grid (rows x columns x channels) in each of a box's ``cells`` x ``cells``."""
    across, down = (_shares(box[axis], box[axis + 2], cells, len(grid)) for axis in (0, 1))
    rows = down @ grid.reshape(len(grid), -1)
    return np.asarray(across @ rows.reshape(cells, len(grid), -1), np.float32)


def _shares(start: float, end: float, cells: int, count: int) -> Floats:
    edges, first = np.linspace(start, end, cells + 1)[:, None] * count, np.arange(count)
    covered = (np.minimum(edges[1:], first + 1) - np.maximum(edges[:-1], first)).clip(0)
    return np.asarray(covered / covered.sum(axis=1, keepdims=True), np.float32)


def unit(vectors: Floats) -> Floats:
    """Each vector along the last axis at length 1, unless it is zero."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6))
