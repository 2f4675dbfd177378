"""The skull, from the front and from the side."""

import numpy as np

from features.phantoms.body import Body
from features.phantoms.shapes import ellipse, loop, pair, symmetric, tube
from features.phantoms.vertebrae import column_from_front, column_from_side


def frontal(body: Body) -> None:
    side = 21 + body.vary(1.5)
    head = f"50,4 32,9 {side - 2},26 {side - 2},46 24,66 30,84 30,102 10,120 50,130"
    body.flesh(symmetric(head), 0.42, 6)
    body.bone(symmetric(f"50,6 33,11 {side},27 {side},45 26,60 36,66 50,67"), 0.3, 2, 5)
    body.dense(symmetric(f"50,9 34,13.5 {side + 2.5},28 {side + 3},44 34,54 50,55"), -0.09)

    orbits = pair(loop("38,39 44,41 46,47 43,53 36,54 30.5,50 31,42"))
    body.dense(orbits, -0.22)
    body.bone(orbits, 0.012, 0.6, 60)
    body.dense(pair(tube("24,55,2.5 33,55,2.2 43,57,1.8")), 0.3, 1)
    body.dense(pair(tube("28,44,1 27,54,1.7 31,62,1.8 37,69,1.2")), 0.22, 0.6)
    body.dense(pair(ellipse(46.5, 35.5, 3.5, 3 + body.vary(1), 20)), -0.13)
    body.dense(pair(loop("35,58 43,57 44,65 39,66")), -0.27, 0.6)
    body.dense(symmetric("50,47 47.5,51 45,61 46,65 50,65"), -0.33)
    body.dense(tube("50,40,.4 50.3,55,.6 50,67,.7"), 0.35, 0.3)
    body.dense(pair(ellipse(47.2, 60, 1, 2.5)), 0.18)

    jaw = tube(
        "27,60,1.8 29,70,2.6 32,80,2.8 41,87,3.8 50,89,4.2 59,87,3.8 68,80,2.8 71,70,2.6 73,60,1.8"
    )
    body.bone(jaw, 0.3, 0.8)
    body.dense(symmetric("50,66 39,67 38,72 50,74"), 0.2, 1)
    for x in np.linspace(38, 62, 10):
        curve = ((x - 50) / 8) ** 2
        body.dense([ellipse(x, y - curve, 1.15, 2.7) for y in (75, 81)], 0.5, 0.2)
    column_from_front(body, np.arange(70, 118, 7.0), 14, 0.13)
    body.landmarks = {
        "vault": (50, 22),
        "right orbit": (38, 46),
        "left orbit": (62, 46),
        "jaw": (50, 89),
    }


def lateral(body: Body) -> None:
    back = 89 + body.vary(2)
    head = (
        f"52,7 29,12 16,27 14,42 13,48 7,59 12,63 11,72 13,80 15,89 30,90 42,93 45,125 80,125 "
        f"75,85 80,70 {back + 1},54 {back + 1},32 76,13"
    )
    body.flesh(loop(head), 0.4, 6)
    vault = loop(
        f"52,9 30,14 18,28 17,42 28,46 42,52 54,61 68,66 80,63 {back - 1},52 {back - 1},33 75,15"
    )
    body.bone(vault, 0.3, 2, 5)
    body.dense((vault - (53, 38)) * 0.93 + (53, 38), -0.09)
    for suture in ("44,11,.2 42,20,.3 44,28,.3 41,40,.2", "83,28,.2 79,38,.3 77,47,.3 70,56,.2"):
        body.dense(tube(suture), -0.07, 0.25)
    body.dense(
        tube("19,42,.6 28,41,.8 38,45,.9 43,46,.6 45,50,.6 49,49,.6 50,45,.7 55,57,1.4"), 0.3
    )
    body.dense(ellipse(58, 56, 7, 4, 30), 0.5, 1.5)
    body.dense(ellipse(56, 58, 1.3, 1.5), -0.5)
    body.dense(ellipse(19.5, 38, 1.5, 4, 10), -0.3)

    body.bone(loop("17,44 30,46 43,54 40,66 28,69 16,68 17,60 19,52"), 0.16, 0.8)
    body.bone(loop("24,55 34,54 37,62 30,65 23,63"), -0.07, 0.5, -8)
    body.dense(tube("22,43,.6 26,47,.8 25,52,.8 20,54,.5"), 0.22)
    body.dense(tube("15,66,.6 28,66,.8 39,67,.5"), 0.3)
    jaw = loop("50,57 52,62 50,72 48,80 36,85 21,88 16,85 18,78 30,77 39,73 41,61 45,64")
    body.bone(jaw, 0.24, 0.8)
    for x in np.linspace(17.5, 36, 7):
        body.dense([ellipse(x, y - x / 12, 1.25, 2.7) for y in (72.5, 78.3)], 0.5, 0.2)
    body.shadow(tube("41,66,2 47,78,2 49,92,1.8 52,115,2"), -0.16, 0.6)
    rows = np.arange(68, 118, 7.0)
    column_from_side(body, rows, 56 + (rows - 75) ** 2 / 300, 8, 0.24)
    body.landmarks = {"vault": (55, 28), "sella": (46.5, 47), "jaw": (30, 82)}
