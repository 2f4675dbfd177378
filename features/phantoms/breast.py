"""The right breast, with the chest wall at the right edge."""

import numpy as np

from features.phantoms.body import Body
from features.phantoms.shapes import ellipse, loop, tube


def craniocaudal(body: Body) -> None:
    tip = 33 + body.vary(6)
    outline = f"125,0 88,7 66,13 {tip + 11},27 {tip},50 {tip + 10},72 66,86 88,93 125,100"
    body.flesh(loop(outline), 0.42, 5)
    body.shadow(ellipse(94, 50, 13, 24), 0.2, 1.5)
    _gland(body, tip, 50, 0)


def oblique(body: Body) -> None:
    tip = 33 + body.vary(6)
    outline = (
        f"125,-30 66,-20 60,8 52,28 {tip + 6},47 {tip},64 {tip + 9},81 62,88 78,87 84,96 88,125 "
        "125,125"
    )
    body.flesh(loop(outline), 0.42, 5)
    body.shadow(loop(f"{62 + body.vary(3)},-20 67,12 76,38 88,62 120,70 120,-20"), 0.5, 0.8)
    _gland(body, tip, 64, -16)


def _gland(body: Body, x: float, y: float, axis: float) -> None:
    """Glandular tissue and ducts that fan out from the nipple at (x, y) around an axis."""
    body.shadow(ellipse(x, y, 1.8, 2.6), 0.16)
    density = 0.3 + body.vary(0.12)
    centre = y + 21 * np.sin(np.radians(axis))
    body.shadow(ellipse(x + 22, centre, 16, 19, axis), density, 4, mottle=0.3)
    for heading in np.linspace(-36, 36, 34):
        turns = np.radians(axis + heading + body.random.normal(0, 9, 5))
        steps = np.column_stack([np.cos(turns), np.sin(turns)]) * body.random.uniform(5, 9)
        path = steps.cumsum(axis=0) + np.array([x + 1, y])
        body.shadow(tube(np.column_stack([path, [0.2, 0.5, 0.4, 0.3, 0.1]])), 0.07, 0.3)
    body.landmarks = {"nipple": (x, y), "gland": (x + 22, centre)}
