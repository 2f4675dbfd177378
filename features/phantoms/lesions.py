"""Findings that are drawn into a finished body: a nodule, a fracture and a plate."""

from collections.abc import Callable, Iterable

import numpy as np

from features.phantoms.body import Body, Drawing
from features.phantoms.shapes import Points, ellipse, loop, place, points, tube

#: A lesion draws itself, and returns its outline.
Lesion = Callable[[Body], Points]


def nodule(body: Body) -> Points:
    """A round shadow in one lung of the frontal chest."""
    x, y = body.random.choice([27, 73]) + body.vary(3), 42 + body.vary(13)
    radius = 4.6 + body.vary(1)
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    edge = np.column_stack([np.cos(angles), np.sin(angles)]) * body.random.uniform(0.9, 1.1, (8, 1))
    body.flesh(loop(edge * radius + (x, y)), 0.6, 1.2)
    return ellipse(x, y, radius + 1.5, radius + 1.5)[::3]


def fracture(body: Body) -> Points:
    """A jagged gap across the shaft of the knee's femur or tibia."""
    y, turn = body.random.choice([15, 81]) + body.vary(4), body.vary(30)
    along = np.linspace(-10, 10, 9)
    middle = np.column_stack([along, 0.9 * (-1) ** np.arange(9) + body.random.normal(0, 0.4, 9)])
    half = (0, 0.9 + body.vary(0.2))
    body.cut(place(np.concatenate([middle - half, (middle + half)[::-1]]), 49.5, y, turn))
    return place(points("-11,-4 11,-4 11,4 -11,4"), 49.5, y, turn)


def plate(body: Body) -> Points:
    """A metal plate along the knee's femur or tibia, with screws through the shaft."""
    top, bottom = ((7, 24), (72, 92))[body.random.integers(2)] + np.array(body.vary(2))
    side = body.random.choice([-1, 1])
    ends = 50 + side * np.array([6.8, 9.2] if top < 50 else [8.5, 6])
    body.dense(tube([(ends[0], top, 1.2), (ends[1], bottom, 1.2)]), 2, 0.15)
    for share in np.linspace(0.1, 0.9, body.random.integers(3, 6)):
        x, y = ends[0] + share * (ends[1] - ends[0]), top + share * (bottom - top)
        body.dense(tube([(x + side, y, 0.7), (50 - side * 7, y + body.vary(1), 0.45)]), 2, 0.15)
    return points([(39, top - 2), (61, top - 2), (61, bottom + 2), (39, bottom + 2)])


def with_lesions(
    drawing: Drawing, lesions: Iterable[Lesion], random: np.random.Generator
) -> tuple[Drawing, list[Points]]:
    """A copy of the drawing that shows them, and their outlines."""
    body = Body.reopened(drawing, random)
    outlines = [lesion(body) for lesion in lesions]
    return body.drawing(), outlines
