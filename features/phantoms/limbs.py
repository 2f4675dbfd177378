"""The left hand and the left knee."""

import numpy as np

from features.phantoms.body import Body
from features.phantoms.shapes import Points, ellipse, loop, place, points, tube

# A finger bone of unit length and width, pointing up from its base.
_PHALANX = loop(
    "0,-.02 .46,0 .5,-.1 .29,-.35 .25,-.68 .42,-.88 .3,-.99 0,-1 -.3,-.99 -.42,-.88 "
    "-.25,-.68 -.29,-.35 -.5,-.1 -.46,0"
)

# Where each digit starts, its heading, and its bones' lengths from the metacarpal on.
_DIGITS = {
    "little finger": (38.5, 72, -19, (20, 13, 7.5, 6)),
    "ring finger": (43, 70.5, -8, (22, 16.5, 10, 6.5)),
    "middle finger": (48, 70, 0, (25, 17.5, 11, 6.5)),
    "index finger": (53, 70.5, 9, (26, 15.5, 9, 6)),
    "thumb": (58.5, 75, 38, (17, 12, 8)),
}
_CARPALS = (
    "40.5,75.5,3,3.2 46.8,75,2.7,4.2 51.8,73.5,2.2,2.4 56,76.5,2.6,2.6 52.5,80.5,3.8,2.3 "
    "46,82,3,2.4 40.5,81,2.6,2.2 39,81.5,1.7,1.7"
)


def hand(body: Body) -> None:
    palm = "36,125 35,90 32,76 29,58 30,48 42,42 58,41 62,53 68,62 66,73 59,86 59,125"
    flesh = [loop(palm)]
    spread = 1 + body.vary(0.25)
    for name, (x, y, heading, lengths) in _DIGITS.items():
        joints = _digit(body, x, y, heading * spread, lengths)
        flesh.append(tube(np.column_stack([joints, np.linspace(5, 2.4, len(joints))])))
        body.landmarks[name] = tuple(joints[-2])
    body.flesh(flesh, 0.4, 2)
    body.bone([ellipse(*carpal) for carpal in points(_CARPALS)], 0.33, 0.5, 1.6)
    body.bone(loop("57,83 57,90 54,100 54,125 48,125 48,100 44,90 44.5,86 51,85"), 0.36, 0.9)
    body.bone(loop("37,85 39,86.5 43,87 43,92 42,100 42.5,125 38,125 38,98 36.8,90"), 0.33, 0.9)
    body.landmarks["wrist"] = (47, 79)


def _digit(body: Body, x: float, y: float, heading: float, lengths: tuple[float, ...]) -> Points:
    """Draws the bones of one digit, and returns its joints from base to tip."""
    joints = [(x, y)]
    for bone, length in enumerate(lengths):
        width = 5.4 - 0.7 * bone
        body.bone(place(_PHALANX * (width, length - 0.5), x, y, heading), 0.33 - 0.03 * bone, 0.5)
        x, y = place(points([0, -length]), x, y, heading)
        joints.append((x, y))
        heading += body.vary(3) - (8 if heading > 25 else 0)
    return points(joints)


def knee(body: Body) -> None:
    girth = body.vary(2)
    leg = (
        f"{24 - girth},-30 {26 - girth},15 28,50 30,72 {29 - girth},130 {72 + girth},130 73,75 "
        f"72,50 {73 + girth},15 {76 + girth},-30"
    )
    body.flesh(loop(leg), 0.42, 7)
    femur = (
        "44,-30 43.5,5 41,24 34,35 32.5,44 36,50 43,50.3 49,46.5 55,49.5 63,49.5 66.5,43 65,34 "
        "59,24 56.5,5 56,-30"
    )
    body.bone(loop(femur), 0.42, 1.2, 1.2)
    tibia = (
        "33,54.5 41,54.3 46,52.5 48,50.3 49.5,51.8 51.5,50.2 54,52.5 60,53.2 67,53.5 66,61 "
        "59,70 55.5,86 54.5,130 44,130 43.5,88 40,71 33.5,62"
    )
    gap = (0, 0.5 + body.vary(0.8))
    body.bone(loop(tibia) + gap, 0.42, 1.2, 1.2)
    body.dense(tube("35,55.5,.6 43,55.3,.8 50,53.5,.7 57,54.3,.8 65,54.6,.6") + gap, 0.2, 0.5)
    for cortex in (
        "44.8,-20,1.5 44.6,5,1.3 42,24,.3",
        "55.2,-20,1.5 55.4,5,1.3 58,24,.3",
        "41.5,73,.3 44.7,90,1.2 45.3,120,1.5",
        "57.5,73,.3 54.2,90,1.2 53.3,120,1.5",
    ):
        body.dense(tube(cortex), 0.35, 0.5)
    body.bone(tube("65,65,4 65,72,2.7 64.3,84,1.9 63.5,125,1.8"), 0.24, 0.7)
    patella = 33 + body.vary(2.5)
    body.bone(loop("-8,-5 0,-8 8,-5 8,3 0,9 -8,3") + np.array([51, patella]), 0.22, 1, 0.6)
    body.dense(ellipse(49, 44.5, 3, 3), -0.14, 1)
    body.landmarks = {"femur": (50, 15), "patella": (51, patella), "tibia": (49, 75)}
