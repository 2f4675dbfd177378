"""Outlines, as arrays of points. Drawings use (x, y) from 0 to 100, with y downwards."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]

_STEPS = np.linspace(0, 1, 6, endpoint=False)[:, np.newaxis] ** np.arange(4)
_CATMULL_ROM = _STEPS @ np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
_ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def points(knots: str | ArrayLike) -> Points:
    """Knots may be written as in SVG: "10,20 30,40"."""
    if isinstance(knots, str):
        return np.array([knot.split(",") for knot in knots.split()], float)
    return np.asarray(knots, float)


def loop(knots: str | ArrayLike) -> Points:
    """The smooth closed curve through the knots."""
    knots = points(knots)
    return _spline(np.concatenate([knots[-1:], knots, knots[:2]]))


def symmetric(knots: str) -> Points:
    """The loop through these knots and back through their mirror images."""
    half = points(knots)
    return loop(np.concatenate([half, mirror(half[half[:, 0] != 50])[::-1]]))


def tube(knots: str | ArrayLike) -> Points:
    """The outline of a tube with round ends along knots of (x, y, radius)."""
    knots = points(knots)
    path = np.concatenate([_spline(np.concatenate([knots[:1], knots, knots[-1:]])), knots[-1:]])
    centres, radii = path[:, :2], path[:, 2:]
    along = np.gradient(centres, axis=0)
    along *= radii / np.linalg.norm(along, axis=1, keepdims=True)
    across = along[:, ::-1] * (1, -1)
    cap = _CIRCLE[2:20:3]
    end = centres[-1] + cap @ [across[-1], along[-1]]
    start = centres[0] - cap @ [across[0], along[0]]
    return np.concatenate([centres + across, end, (centres - across)[::-1], start])


def ellipse(x: float, y: float, half_width: float, half_height: float, turn: float = 0) -> Points:
    return place(_CIRCLE * (half_width, half_height), x, y, turn)


def place(shape: Points, x: float, y: float, turn: float = 0) -> Points:
    """A shape drawn around the origin, turned clockwise by degrees and moved to (x, y)."""
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    return shape @ np.array([[cos, sin], [-sin, cos]]) + (x, y)


def mirror(shape: Points) -> Points:
    return shape * np.array([-1, 1]) + (100, 0)


def pair(shape: Points) -> list[Points]:
    return [shape, mirror(shape)]


def _spline(knots: Points) -> Points:
    spans = np.stack([knots[:-3], knots[1:-2], knots[2:-1], knots[3:]], axis=1)
    return (_CATMULL_ROM @ spans).reshape(-1, knots.shape[1])
