"""The lumbar spine, from the front and from the side."""

import numpy as np

from features.phantoms.abdomen import bowel_gas
from features.phantoms.body import Body
from features.phantoms.shapes import ellipse, loop, pair, symmetric, tube
from features.phantoms.vertebrae import column_from_front, column_from_side, girdle


def frontal(body: Body) -> None:
    body.flesh(symmetric("50,-40 5,-30 10,40 0,135 50,140"), 0.45, 12)
    body.shadow(pair(loop("45,15 38,45 29,82 42,82")), 0.09, 0.8)
    body.shadow(ellipse(30, 0, 24, 20), 0.12, 4)
    bowel_gas(body, "28,62 29,42 38,30 62,34 71,28 72,60", -0.09)
    column_from_front(body, np.arange(-8, 78, 12.0), 16, 0.36, wings=0.12)
    for y in (-21, -9, 3):
        body.bone(pair(tube([(42, y, 1.3), (32, y + 5, 1.4), (17, y + 19, 1)])), 0.1)
    girdle(body, 41, 1.35, 0.26)
    body.landmarks = {"third lumbar vertebra": (50, 52), "sacrum": (50, 89)}


def lateral(body: Body) -> None:
    body.flesh(loop("-20,-40 78,-30 78,10 72,48 80,85 84,135 -20,135"), 0.5, 7)
    body.shadow(loop("0,-30 68,-30 68,14 52,4 25,-2 0,2"), -0.25, 1.5)
    body.shadow(ellipse(48, 100, 34, 27), 0.3, 6)
    bowel_gas(body, "28,22 24,40 28,58 24,72", -0.13)
    rows = np.arange(-10, 80, 12.2)
    columns = 46 - (4.5 + body.vary(1.5)) * np.sin((rows - 10) / 26)
    column_from_side(body, rows, columns, 14, 0.36)
    body.bone(loop("40,85 52,79 63,84 72,96 72,112 64,100 53,93"), 0.32, 0.8)
    body.bone(loop("22,90 30,75 48,69 66,76 70,88 54,102 48,120 28,120"), 0.1, 1)
    for y in (-20, -8, 4):
        body.bone(tube([(64, y, 1.3), (54, y + 9, 1.5), (28, y + 24, 1.2)]), 0.06)
    body.landmarks = {"third lumbar vertebra": (columns[5], rows[5]), "sacrum": (56, 87)}
