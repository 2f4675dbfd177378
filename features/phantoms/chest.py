"""The chest, from behind and from the side."""

import numpy as np

from features.phantoms.body import Body
from features.phantoms.shapes import ellipse, loop, pair, symmetric, tube
from features.phantoms.vertebrae import column_from_front, column_from_side


def frontal(body: Body) -> None:
    trunk = "50,-25 40,-20 39,2 28,8 6,12 -8,24 -12,50 -2,52 4,40 6,55 6,85 7,130 50,135"
    body.flesh(symmetric(trunk), 0.85, 5)
    base, heart = 76 + body.vary(4), 72 + body.vary(4)
    right = (
        f"44,16 38,11 28,16 19,30 14,52 12,{base} 13,{base + 7} 19,{base - 1} 30,{base - 5} "
        f"41,{base - 2} 39,62 43,48 45,32"
    )
    left = (
        f"56,16 62,11 72,16 81,30 86,52 88,{base + 2} 87,{base + 10} 82,{base + 3} "
        f"{heart + 1},{base} "
        f"{heart},{base - 9} {heart - 7},55 59,45 58,39 60,34 56,28"
    )
    body.shadow([loop(right), loop(left)], -0.6, 0.8, mottle=0.025)
    body.flesh(ellipse(55, base - 10, heart - 55, 13, 25), 0.3, 3)
    body.flesh(symmetric(f"50,{base} 30,{base - 4} 15,{base + 7} 14,125 50,130"), 0.4, 4)
    body.shadow(tube("50,-5,1.7 50,20,1.7 49.5,36,1.5"), -0.25)
    body.shadow([tube("49.5,37,1.2 44,45,.9"), tube("50.5,37,1.2 57,45,.9")], -0.15)
    body.shadow(ellipse(69, base + 9, 6 + body.vary(2), 3.5), -0.45, 1)
    _vessels(body, 41, 47, range(105, 260, 17))
    _vessels(body, 60, 45, range(-80, 65, 17))

    column_from_front(body, np.arange(-8, 112, 5.6), 8, 0.17)
    for rib, reach in enumerate([17, 25, 30, 33, 35.5, 37, 38, 38.5, 39, 38.5]):
        y, x = 12 + 6.9 * rib, 50 - reach
        back = [
            (45, y + 1, 0.9),
            (50 - 0.45 * reach, y - 0.8, 1.2),
            (x + 5, y + 3, 1.2),
            (x, y + 9, 1),
        ]
        front = [(x, y + 9, 1), (x + 4, y + 15, 1.2), (x + 15, y + 20, 1.4)]
        body.bone(pair(tube(back)), 0.085, 0.4, 2)
        body.dense(pair(tube(front)), 0.045)
    body.bone(pair(tube("45,23,1.7 36,20,1.2 25,16,1.2 12,14.5,1.4")), 0.15)
    body.bone(pair(loop("10,19 22,20 21,33 17,47 13,34")), 0.07)
    body.bone(pair(tube("3,22,5 0,29,3.4 -5,55,2.6")), 0.22, 1)
    body.landmarks = {"right lung": (28, 45), "left lung": (74, 43), "heart": (56, base - 10)}


def lateral(body: Body) -> None:
    trunk = "40,-25 36,2 24,12 16,35 13,60 15,90 17,130 80,130 84,85 88,50 83,20 69,2 64,-25"
    body.flesh(loop(trunk), 0.98, 6)
    base = 74 + body.vary(4)
    lungs = (
        f"52,12 36,19 25,34 20,55 21,{base} 38,{base - 4} 58,{base} 72,{base + 10} "
        f"77,{base + 12} 80,55 77,30 67,16"
    )
    body.shadow(loop(lungs), -0.68, 1, mottle=0.025)
    body.flesh(ellipse(36, base - 13, 16 + body.vary(2), 13, -40), 0.34, 3)
    body.shadow(tube("36,52,4 38,37,3.6 48,30,3.5 59,37,3.3 63,60,3"), 0.11, 1)
    body.shadow(tube("49,-5,1.7 51,20,1.7 52,42,1.5"), -0.15)
    body.shadow(tube("62,20,13 40,8,11 10,-8,9"), 0.3, 4)
    body.shadow(ellipse(40, base + 6, 7, 3), -0.3, 1)
    _vessels(body, 50, 48, range(-30, 300, 30))

    rows = np.arange(-8, 114, 6.2)
    columns = 56 + (13 + body.vary(2)) * np.sin((rows + 8) / 38)
    column_from_side(body, rows, columns, 8.5, 0.13)
    for y, x in zip(rows[4:14], columns[4:14], strict=True):
        rib = [(x + 8, y, 1), (x + 6, y + 5, 1.2), (x - 15, y + 15, 1.3), (29, y + 21, 1.2)]
        body.bone(tube(rib), 0.05, 0.4)
    body.bone(tube("32,18,1.8 24,30,1.4 19,46,1.5 17.5,60,.9"), 0.2)
    body.landmarks = {"lungs": (58, 58), "heart": (36, base - 13), "spine": (69, 50)}


def _vessels(body: Body, x: float, y: float, headings: range) -> None:
    """Pulmonary vessels that fan out from a hilum and fork once."""
    body.shadow(ellipse(x, y, 3, 5), 0.12, 1.5)
    for heading in headings:
        turns = np.radians(heading + body.random.normal(0, 14, (2, 4)).cumsum(axis=1))
        turns[1, :2] = turns[0, :2]
        for branch in turns:
            steps = np.column_stack([np.cos(branch) * 5, np.sin(branch) * 7]).cumsum(axis=0)
            path = np.vstack([(0, 0), steps]) + np.array([x, y])
            body.shadow(tube(np.column_stack([path, [0.8, 0.6, 0.45, 0.3, 0.1]])), 0.028, 0.25)
