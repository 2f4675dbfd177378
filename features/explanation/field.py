"""The displacement field behind one distance of ``idm``, whose kernel keeps only the sum."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from features.descriptors.gradients import ABSENT
from features.distances.idm import NO_CAP, idm
from features.engine.executor import Answer, compute
from features.engine.plan import Step
from features.engine.types import Gradients


class Field(NamedTuple):
    #: Rows x columns of the query's icon: what each pixel adds to the distance.
    residuals: NDArray[np.int64]
    #: Rows x columns x (down, right): how far off its match lies in the reference, in pixels.
    shifts: NDArray[np.int64]
    #: The residuals before the cap, which most pixels reach even in a good match.
    uncapped: NDArray[np.int64]

    def unturned(self, turn: int) -> "Field":
        """The field of a query that was turned before the search, on the query as it was given."""
        residuals, shifts, uncapped = (np.rot90(grid, -turn) for grid in self)
        for _ in range(turn % 4):
            shifts = shifts[..., ::-1] * (1, -1)
        return Field(residuals, shifts, uncapped)


def idm_field(
    query: Gradients, reference: Gradients, *, window: int, context: int, cap: int
) -> Field:
    """Of equally good shifts the shortest counts. A pixel that reaches the cap has none."""
    x, m = (g[g[:, 0, 0] != ABSENT].astype(np.int64).swapaxes(0, 1) for g in (query, reference))
    rows, columns, _ = x.shape
    reach, half = window // 2, context // 2
    steps = max(columns - 1, 1)
    centres = (2 * np.arange(columns) * (m.shape[1] - 1) + steps) // (2 * steps)

    def patches(array: NDArray[np.int64], margin: int) -> NDArray[np.int64]:
        padded = np.pad(array, ((margin, margin), (margin, margin), (0, 0)))
        return sliding_window_view(padded, (context, context), axis=(0, 1))

    own, inside, other = patches(x, half), patches(np.ones_like(x), half), patches(m, reach + half)
    moves = sorted(product(range(-reach, reach + 1), repeat=2), key=lambda move: math.hypot(*move))
    costs = np.empty((len(moves), rows, columns), np.int64)
    for cost, (down, right) in zip(costs, moves, strict=True):
        facing = other[reach + down : reach + down + rows, reach + right + centres]
        cost[:] = (inside * np.square(own - facing)).sum(axis=(2, 3, 4))
    capped = np.minimum(costs, cap or NO_CAP)
    return Field(capped.min(axis=0), np.array(moves)[capped.argmin(axis=0)], costs.min(axis=0))


def field_of(pair: Answer, step: Step) -> Field | None:
    """The field of a step for the answer's first candidate, if the step is the IDM."""
    if step.method.function is not idm:
        return None
    given = {port: compute(pair.plan, name, pair.values) for port, name in step.inputs.items()}
    reference = given["references"][int(given["candidates"].rows[0])]
    settings = {name: int(value) for name, value in step.settings.items()}
    return idm_field(given["query"], reference, **settings).unturned(pair.turn)
