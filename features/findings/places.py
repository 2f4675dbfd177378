"""Where a finding is: directions among the tokens' channels, which outlines teach."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.findings.readings import Box, Film
from features.findings.texture import Floats, blur_matrix, blurred, centred

RIDGE = 50.0
STEPS = 20
#: The standard deviation of the blur before the strongest patch is chosen, in patches.
BLUR = 0.6
#: How much a patch's neighbours count beside it, and their radius in patches.
NEIGHBOURS, RADIUS = 1.5, 1.0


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
    """The pointers whose softmax over a film's patches best predicts the outlined ones.

    There is one for each column of ``taught``, which says the films that it learns from. A pointer
    is two directions: one for a patch's own token, and one for its neighbours'.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    rows, columns, channels = films[0].tokens.shape
    tokens = np.concatenate([centred(film.tokens) for film in films])
    tokens /= (scale := tokens.std() or 1)
    counted = taught.T[:, :, None].astype(np.float32)
    down, across = blur_matrix(rows, RADIUS), blur_matrix(columns, RADIUS)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        strengths = _strengths(flat.reshape(-1, 2, channels), tokens, rows, columns)
        logs = log_softmax(strengths.reshape(-1, *shares.shape), axis=2)
        errors = (counted * (np.exp(logs) - shares)).reshape(strengths.shape)
        both = np.stack([errors, NEIGHBOURS * down.T @ errors @ across], axis=1)
        slope = both.reshape(-1, len(tokens)) @ tokens
        value = RIDGE * flat @ flat / 2 - float((counted * shares * logs).sum())
        return float(value), slope.ravel() + RIDGE * flat

    start = np.zeros(len(counted) * 2 * channels)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS})
    return np.asarray(best.x.reshape(-1, 2, channels) / scale, np.float32)


def _strengths(pointers: NDArray[Any], tokens: Floats, rows: int, columns: int) -> Floats:
    """Pointers x films x rows x columns. ``tokens`` has a row for each patch of each film."""
    along = pointers.reshape(-1, tokens.shape[1]).astype(np.float32) @ tokens.T
    own, around = along.reshape(len(pointers), 2, -1, rows, columns).swapaxes(0, 1)
    return np.asarray(own + NEIGHBOURS * blurred(around, RADIUS))


def strongest_places(film: Film, pointers: Floats) -> list[Box]:
    """For each pointer, a box of one patch's size, as fractions of the picture.

    It lies on the strongest patch, drawn towards the strong ones among the eight around that.
    """
    rows, columns = film.tokens.shape[:2]
    strengths = _strengths(pointers, centred(film.tokens), rows, columns)
    strongest = blurred(strengths, BLUR).reshape(len(pointers), -1).argmax(axis=1)
    patches = np.indices((rows, columns))[::-1].reshape(2, -1).T
    near = np.abs(patches - patches[strongest, None]).max(axis=2) <= 1
    logs = np.where(near, strengths.reshape(near.shape), -np.inf)
    pulls = np.exp(logs - logs.max(axis=1, keepdims=True), dtype=np.float64)
    corners = (pulls @ patches / pulls.sum(axis=1, keepdims=True))[:, None] + [[0], [1]]
    placed = film.frame[:2] + corners / (columns, rows) * (film.frame[2:] - film.frame[:2])
    return [tuple(box) for box in placed.clip(0, 1).reshape(-1, 4).tolist()]


def turned_back(box: Box, turn: int) -> Box:
    """Where a box on ``turned(picture, turn)`` lies on the picture."""
    left, top, right, bottom = box
    for _ in range(turn % 4):
        left, top, right, bottom = 1 - bottom, left, 1 - top, right
    return left, top, right, bottom
