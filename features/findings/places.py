"""Where a finding is: a direction among the tokens' channels, which outlines teach."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from features.findings.readings import Box, Film
from features.findings.regression import FLOOR
from features.findings.texture import Floats, centred

RIDGE = 100.0
STEPS = 20
#: The standard deviation of the blur before the strongest patch is chosen, in patches.
BLUR = 0.6


def patch_shares(film: Film, boxes: Sequence[Box]) -> Floats:
    """Each patch's part in the boxes: its squared overlap, relative to a box's best patch."""
    rows, columns = film.tokens.shape[:2]
    corner, size = film.frame[:2], film.frame[2:] - film.frame[:2]
    inside = ((np.reshape(boxes, (-1, 2, 2)) - corner) / size).clip(0, 1)

    def overlaps(start: float, end: float, count: int) -> NDArray[np.float64]:
        # The margins give a point or a line some area.
        return np.diff(np.linspace(0, 1, count + 1).clip(start - 1e-6, end + 1e-6))

    areas = [
        np.outer(overlaps(top, bottom, rows), overlaps(left, right, columns))
        for (left, top), (right, bottom) in inside
    ]
    shares = np.square(np.max([area / area.max() for area in areas], axis=0)).ravel()
    return np.asarray(shares / shares.sum(), np.float32)


def pointers(films: Sequence[Film], shares: Floats, taught: NDArray[np.bool_]) -> Floats:
    """The directions whose softmax over a film's patches best predicts the outlined ones.

    There is one for each column of ``taught``, which says the films that it learns from.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    tokens = np.concatenate([centred(film.tokens) for film in films])
    variances, axes = np.linalg.eigh(tokens.T @ tokens / len(tokens))
    axes /= np.sqrt(variances.clip(0) + (FLOOR * variances.mean() or 1))
    counted = taught.T[:, :, None].astype(np.float32)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        strengths = flat.reshape(len(counted), -1).astype(np.float32) @ axes.T @ tokens.T
        logs = log_softmax(strengths.reshape(-1, *shares.shape), axis=2)
        slope = (counted * (np.exp(logs) - shares)).reshape(len(counted), -1) @ tokens @ axes
        value = RIDGE * flat @ flat / 2 - float((counted * shares * logs).sum())
        return float(value), slope.ravel() + RIDGE * flat

    start = np.zeros(len(counted) * len(axes))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS})
    return np.asarray(best.x.reshape(len(counted), -1) @ axes.T, np.float32)


def strongest_patches(film: Film, directions: Floats) -> list[Box]:
    """For each direction, the patch that lies farthest along it, as fractions of the picture."""
    rows, columns = film.tokens.shape[:2]
    strengths = (directions @ centred(film.tokens).T).reshape(-1, rows, columns)
    blurred = _blur(rows) @ strengths @ _blur(columns).T
    row, column = np.divmod(blurred.reshape(len(directions), -1).argmax(axis=1), columns)
    corners = np.stack([column, row, column + 1, row + 1], axis=1).reshape(-1, 2, 2)
    placed = film.frame[:2] + corners / (columns, rows) * (film.frame[2:] - film.frame[:2])
    return [tuple(box) for box in placed.reshape(-1, 4).tolist()]


def _blur(count: int) -> NDArray[np.float64]:
    weights = np.exp(-0.5 * np.square((np.arange(count) - np.arange(count)[:, None]) / BLUR))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def turned_back(box: Box, turn: int) -> Box:
    """Where a box on ``turned(picture, turn)`` lies on the picture."""
    left, top, right, bottom = box
    for _ in range(turn % 4):
        left, top, right, bottom = 1 - bottom, left, 1 - top, right
    return left, top, right, bottom
