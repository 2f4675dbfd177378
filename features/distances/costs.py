"""The cost C of moving a pixel in the distortion model (Dahmen et al. 2000, section 5.1)."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from features.engine.methods import Range, method
from features.engine.types import FIT, FeatureType, Fit, Picture
from features.engine.values import Distances, Labels, Sample

LONGEST_STEP = 8

Costs = Annotated[Fit, FeatureType("costs", "The cost of each displacement of a pixel.", FIT)]
Cost = Literal["zero", "euclidean", "learned"]
Radius = Annotated[float, Range(0, LONGEST_STEP)]


def steps(radius: float) -> NDArray[np.float64]:
    """The steps along one axis: whole pixels within the radius, and the radius itself."""
    reach = math.ceil(radius)
    return np.array([min(max(step, -radius), radius) for step in range(-reach, reach + 1)], float)


def step_costs(radius: float, cost: Cost, weight: float, learned: Costs | None) -> NDArray[Any]:
    """C for vertical x horizontal ``steps(radius)``. Staying in place is free."""
    along = steps(radius)
    if cost != "learned":
        return np.add.outer(along**2, along**2) * (weight if cost == "euclidean" else 0)
    if learned is None:
        raise ValueError("cost=learned needs the result of learn_costs on the costs port.")
    shares = np.maximum(1 - np.abs(along[:, None] - steps(LONGEST_STEP)), 0)
    return shares @ learned["table"] @ shares.T


@method(version=2)
def learn_costs(
    icons: Sample[Picture], neighbours: Sample[Distances], labels: Labels, *, radius: Radius = 4.0
) -> Costs:
    """Maximum-likelihood costs: the more often a step is taken in training, the less it costs.

    Each labelled probe is matched with its nearest reference of the same class, within ``radius``.
    With Gaussian grey noise of variance v, a step taken n times costs 2 v log(n0 / n), where n0
    pixels stayed in place. Every count starts at 1, so longer steps have a cost too.
    """
    reach = math.ceil(radius)
    taken = np.ones((2 * LONGEST_STEP + 1,) * 2)
    near = taken[(slice(LONGEST_STEP - reach, LONGEST_STEP + reach + 1),) * 2]
    squares = pixels = 0.0
    for row, distances in enumerate(neighbours):
        rows, _ = distances.nearest()
        own = labels.classes[row]
        alike = rows[np.isin(labels.classes[rows], own[own >= 0]).any(axis=1) & (rows != row)]
        if len(alike):
            counts, residual = _steps_taken(icons[row], icons[alike[0]], reach)
            near += counts
            squares, pixels = squares + residual, pixels + icons[row].size
    rarity = np.log(taken[LONGEST_STEP, LONGEST_STEP] / taken).clip(0)
    return {"table": np.rint(2 * squares / max(pixels, 1) * rarity).astype(np.float32)}


def _steps_taken(probe: Picture, reference: Picture, reach: int) -> tuple[NDArray[Any], float]:
    """How many pixels match best at each step, the shortest of equals, and their squared error."""
    padded = np.pad(reference.astype(np.float32), reach, constant_values=np.inf)
    lengths = step_costs(reach, "euclidean", 1, None)
    order = lengths.argsort(axis=None, kind="stable")
    squares = (sliding_window_view(padded, probe.shape) - probe) ** 2
    squares = squares.reshape(lengths.size, probe.size)[order]
    counts = np.bincount(order[squares.argmin(axis=0)], minlength=lengths.size)
    return counts.reshape(lengths.shape), float(squares.min(axis=0).sum())
