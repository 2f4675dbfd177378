"""The abdomen and the pelvis."""

import numpy as np

from features.phantoms.body import Body
from features.phantoms.shapes import ellipse, loop, pair, points, symmetric, tube
from features.phantoms.vertebrae import column_from_front, girdle


def upright(body: Body) -> None:
    waist = 14 + body.vary(3)
    body.flesh(symmetric(f"50,-35 14,-25 12,10 {waist},45 9,80 8,130 50,135"), 0.75, 8)
    body.shadow(loop("17,-20 44,-20 44,6 31,2 21,6 16,13"), -0.45, 0.7)
    body.shadow(loop("83,-20 60,-20 62,8 71,6 80,10 84,16"), -0.45, 0.7)
    body.shadow(loop("18,12 32,4 58,10 48,24 22,39"), 0.2, 1.5)
    body.shadow([ellipse(34, 39, 5.5, 11, 15), ellipse(66, 35, 5.5, 11, -15)], 0.08, 0.7)
    body.shadow(pair(loop("46,28 41,48 35,72 44,72")), 0.08, 0.6)
    body.shadow(loop("61,17 63,12 70,10 76,13 77,17 69,17.3"), -0.42, 0.5)
    bowel_gas(body, "27,68 24,54 27,41 38,44 52,49 65,41 75,27 78,44 76,60 66,73 54,80", -0.24)
    bowel_gas(body, "60,54 50,60 40,60 56,67", -0.13)
    column_from_front(body, np.arange(-9, 68, 7.5), 9.5, 0.24, wings=0.1)
    for y in (-10, -2, 6, 14, 21):
        body.bone(pair(tube([(45, y, 0.8), (32, y + 2, 1.1), (18, y + 13, 0.8)])), 0.08)
    girdle(body, 45, 0.8, 0.26)
    body.landmarks = {"liver": (30, 18), "stomach": (69, 14), "sacrum": (50, 78)}


def pelvis(body: Body) -> None:
    trunk = "50,-30 14,-20 11,10 5,35 1,70 3,130 42,130 47,92 50,87"
    body.flesh(symmetric(trunk), 0.52, 8)
    body.shadow(ellipse(50, 56, 12, 9), 0.12, 2)
    bowel_gas(body, "25,14 27,28 40,24 70,16 73,30 58,46 50,54", -0.12)
    column_from_front(body, np.arange(-9, 28, 9.0), 12, 0.28, wings=0.13)
    girdle(body, 0, 1, 0.34)
    body.landmarks = {"sacrum": (50, 42), "right hip": (26, 60), "left hip": (74, 60)}


def bowel_gas(body: Body, course: str, density: float) -> None:
    """Pockets of gas, here and there along the bowel's course."""
    knots = points(course)
    for start, step in zip(knots, np.diff(knots, axis=0), strict=False):
        if body.random.random() < 0.25:
            continue
        turn = np.degrees(np.arctan2(step[1], step[0]))
        for along in np.arange(0, 1, 3.2 / np.hypot(*step)):
            x, y = start + along * step + body.random.normal(0, 0.6, 2)
            pocket = ellipse(x, y, 1.8, 3.2 + body.vary(1.2), turn + body.vary(20))
            body.shadow(pocket, density * body.random.uniform(0.4, 1), 0.45)
