"""Averages over overlapping cells, which forgive a shifted body part."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

#: The Gaussian's standard deviation, in cells.
BLUR = 0.45


@cache
def gaussian_cells(cells: int, size: int) -> NDArray[np.float32]:
    """Cells x size: each cell's weights for the values along one side. They sum to 1."""
    offsets = (np.arange(size) + 0.5) * cells / size - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / BLUR) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
