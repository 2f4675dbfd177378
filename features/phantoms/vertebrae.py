"""The spinal column and the pelvic girdle, which several views share."""

import numpy as np

from features.phantoms.body import Body
from features.phantoms.shapes import ellipse, loop, pair, place, symmetric, tube

# The body of a vertebra of unit width and height: flat end plates and a waist.
_BLOCK = loop(
    "-.48,-.5 0,-.48 .48,-.5 .5,-.38 .46,0 .5,.38 .48,.5 0,.48 -.48,.5 -.5,.38 -.46,0 -.5,-.38"
)


def column_from_front(
    body: Body, rows: np.ndarray, width: float, density: float, wings: float = 0
) -> None:
    """Vertebrae centred on ``rows``; ``wings`` is the density of the transverse processes."""
    sway, pitch = body.vary(0.12 * width), rows[1] - rows[0]
    for level, y in enumerate(rows):
        along = level / (len(rows) - 1)
        x, w = 50 + sway * np.sin(np.pi * along), width * (0.85 + 0.25 * along)
        body.bone(place(_BLOCK * (w, 0.78 * pitch), x, y), density, 0.05 * w, 1.8)
        body.bone(ellipse(x, y + 0.3 * pitch, 0.07 * w, 0.26 * pitch), 0.6 * density, 0.03 * w)
        for side in (-w, w):
            pedicle = ellipse(x + 0.3 * side, y - 0.13 * pitch, 0.085 * w, 0.15 * pitch)
            body.bone(pedicle, 0.3 * density, 0.025 * w, 7)
            facet = ellipse(x + 0.22 * side, y + 0.45 * pitch, 0.12 * w, 0.3 * pitch)
            body.dense(facet, 0.45 * density, 0.03 * w)
            if wings and y > rows[-1] - 4.5 * pitch:
                wing = [
                    (x + 0.5 * side, y - 0.1 * pitch, 0.08 * w),
                    (x + 0.88 * side, y - 0.16 * pitch, 0.07 * w),
                ]
                body.dense(tube(wing), wings, 0.25)


def column_from_side(
    body: Body, rows: np.ndarray, columns: np.ndarray, depth: float, density: float
) -> None:
    """Vertebrae along a curve, facing left, each with its arch and spinous process."""
    size = np.array([depth, rows[1] - rows[0]])
    turns = -np.degrees(np.arctan(np.gradient(columns, rows)))
    arch = loop(".45,-.34 .75,-.36 .85,-.68 1.02,-.55 1,-.1 1.08,.5 .92,.6 .76,.08 .45,0")
    spinous = loop("1,-.08 1.35,-.05 1.72,.08 1.75,.48 1.4,.48 1.05,.3")
    for x, y, turn in zip(columns, rows, turns, strict=True):
        body.bone(place(_BLOCK * size * (1, 0.76), x, y, turn), density, 0.04 * depth, 2)
        body.bone(place(arch * size, x, y, turn), 0.8 * density, 0.04 * depth, 1)
        body.dense(place(spinous * size, x, y, turn), 0.5 * density, 0.25)


def girdle(body: Body, drop: float, scale: float, density: float) -> None:
    """Pelvis and hips from the front, scaled about the midline and moved down by ``drop``."""

    def fit(*shapes: np.ndarray) -> list[np.ndarray]:
        return [(half - (50, 0)) * scale + (50, drop) for shape in shapes for half in pair(shape)]

    flare = body.vary(1.5)
    hip_bone = loop(
        f"41,30 36,22 27,18 {17 + flare},22 {12 + flare},32 16,42 22,50 22,56 27,63 30,70 31,78 "
        "36,81 43,77 49,73 49.2,66 43,64.5 36,60 32,52 34,45 40,41"
    )
    body.bone(fit(hip_bone), density, 1.2 * scale, 2)
    body.dense(fit(ellipse(24, 31, 7, 8, 20)), -0.55 * density, 3 * scale)
    body.dense(fit(ellipse(38.5, 71, 4.8, 4, 35)), -1.15 * density, 0.35)
    body.dense(fit(tube("21,55,.7 25,52,1.1 30,54,1 32.5,60,.7")), 0.7 * density)

    sacrum = symmetric("50,32 43,31 36,32 36,40 41,47 45,55 50,60")
    body.bone(fit(sacrum)[0], 0.8 * density, scale, 1)
    foramina = [ellipse(44 + 0.9 * n, 37 + 4.6 * n, 1.6 - 0.2 * n, 1, -15) for n in range(4)]
    body.dense(fit(*foramina), -0.45 * density)

    femur = loop(
        "26,53.8 30.5,56 31,62 27,65.5 23,69 22,75 23.5,79 21,83 20.5,95 22,135 13,135 12,95 "
        "11,80 8.5,71 10,64 13,63 16,65 20,61.5 21.5,56"
    )
    body.bone(fit(femur), 1.1 * density, 1.3 * scale, 2)
