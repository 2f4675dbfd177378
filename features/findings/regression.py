"""Ridge regressions on whitened textures."""

from math import isqrt

import numpy as np
from numpy.typing import NDArray

from features.engine.values import Rows
from features.findings.texture import Floats

#: The share of the mean variance that each axis is taken to have at least.
FLOOR = 0.01
#: Each axis is divided by its variance to this power. A power of 0.5 whitens fully.
POWER = 0.4
#: The steps of conjugate gradients.
STEPS = 16
#: The rows' scale is estimated from about this many.
MEASURED = 1024


class Whitening:
    """The linear map from stored textures to the centred, whitened rows of a regression.

    The rows' mean squared distance from their category's mean is 1.
    """

    def __init__(self, textures: NDArray[np.int8], categories: Rows) -> None:
        side = isqrt(2 * textures.shape[1])
        self._upper = np.ravel_multi_index(np.triu_indices(side), (side, side))
        square = np.zeros((side, side), np.intp)
        square.flat[self._upper] = np.arange(textures.shape[1])
        #: For each entry of the covariance, its position in a texture.
        self._square = np.maximum(square, square.T)
        # An entry off the diagonal stands for two, so the diagonal counts half.
        self._halves = np.ones(textures.shape[1], np.float32)
        self._halves[square.diagonal()] = 0.5**0.5
        self.mean = textures.mean(axis=0, dtype=np.float32)
        variances, axes = np.linalg.eigh(self.mean[self._square])
        self._axes = axes / (variances.clip(0) + (FLOOR * variances.mean() or 1)) ** POWER
        some = slice(None, None, len(textures) // MEASURED + 1)
        self._axes /= _spread(self.rows(textures[some]), categories[some]) ** 0.5

    def rows(self, textures: NDArray[np.int8]) -> Floats:
        white = np.empty(textures.shape, np.float32)
        for row, texture in zip(white, textures, strict=True):
            covariance = (texture - self.mean).take(self._square)
            row[:] = (self._axes.T @ covariance @ self._axes).take(self._upper) * self._halves
        return white

    def for_stored(self, solved: Floats) -> Floats:
        """The weights that give a row's score from its stored texture less ``mean``."""
        form = np.zeros(self._square.shape, np.float32)
        form.flat[self._upper] = solved * self._halves
        weights = np.bincount(self._square.ravel(), (self._axes @ form @ self._axes.T).ravel())
        return weights.astype(np.float32)


def _spread(rows: Floats, categories: Rows) -> float:
    """The root mean square distance of a row from its category's mean."""
    groups = (rows[categories == category] for category in np.unique(categories))
    squares = sum(len(group) * group.var(axis=0).sum() for group in groups)
    return float(np.sqrt(squares / len(rows))) or float(np.sqrt(rows.var(axis=0).sum())) or 1


def ridge_regressions(rows: Floats, targets: Floats, trust: Floats, ridge: float) -> Floats:
    """For each column, the w that minimises sum(trust (rows @ w - targets)^2) + ridge |w|^2.

    Conjugate gradients solve all columns at once, although each trusts other rows.
    """
    residual = rows.T @ (trust * targets)
    solved, direction = np.zeros_like(residual), residual.copy()
    size = np.square(residual).sum(axis=0)
    for _ in range(STEPS):
        product = rows.T @ (trust * (rows @ direction)) + ridge * direction
        step = size / np.maximum((direction * product).sum(axis=0), 1e-20)
        solved += step * direction
        residual -= step * product
        before, size = size, np.square(residual).sum(axis=0)
        direction = residual + size / np.maximum(before, 1e-20) * direction
    return solved
