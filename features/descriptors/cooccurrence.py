"""Grey-level co-occurrence matrices (Haralick et al. 1973)."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from features.descriptors.icons import check_picture
from features.engine.methods import Range, method
from features.engine.types import Histogram, Picture


@method()
def cooccurrence(
    picture: Picture,
    *,
    levels: Annotated[int, Range(2, 64)] = 16,
    distance: Annotated[int, Range(1, 64)] = 1,
) -> Histogram:
    """How often two grey levels lie ``distance`` pixels apart: ``levels`` x ``levels`` bins.

    The matrix is symmetric and pools the four angles.
    """
    check_picture(picture)
    level = picture.astype(np.uint16) * levels >> 8
    counts = np.zeros(levels * levels, np.int64)
    for first, second in pixel_pairs(level, distance):
        counts += np.bincount((first * levels + second).ravel(), minlength=len(counts))
    matrix = counts.reshape(levels, levels)
    return ((matrix + matrix.T) / (2 * counts.sum())).astype(np.float32).ravel()


def pixel_pairs(picture: np.ndarray, distance: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Views of the pixels and of their partners at 0, 45, 90 and 135 degrees.

    In a picture too small for ``distance``, partners are as far apart as it allows.
    """
    step = min(distance, min(picture.shape) - 1)
    rows, columns = picture.shape[0] - step, picture.shape[1] - step
    yield picture[:, :columns], picture[:, step:]
    yield picture[step:, :columns], picture[:rows, step:]
    yield picture[:rows], picture[step:]
    yield picture[:rows, :columns], picture[step:, step:]
