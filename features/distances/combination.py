"""Several distances made one: the second paper's combination and the first paper's penalty."""

from typing import Annotated

import numpy as np

from features.engine.methods import Range, method
from features.engine.types import FIT, FeatureType, Fit
from features.engine.values import Distances, Sample

Weight = Annotated[float, Range(0, 1000)]
PenaltyWeight = Annotated[Fit, FeatureType("weight", "The weight of a penalty.", FIT)]


@method()
def combine(
    first: Distances,
    second: Distances,
    third: Distances | None = None,
    fourth: Distances | None = None,
    *,
    first_weight: Weight = 1.0,
    second_weight: Weight = 1.0,
    third_weight: Weight = 1.0,
    fourth_weight: Weight = 1.0,
) -> Distances:
    """The weighted sum of distances, each divided by its mean over the references.

    These are equations 1 and 2 of the second paper, times the number of references, so that a
    distance of 1 is an average one. The weights are scaled to sum to 1.
    """
    weights = first_weight, second_weight, third_weight, fourth_weight
    parts = [(d, w) for d, w in zip((first, second, third, fourth), weights, strict=True) if d]
    total = sum(weight for _, weight in parts)
    if not total:
        raise ValueError("At least one weight must be above 0.")
    values = np.zeros_like(first.values)
    for part, weight in parts:
        values += _aligned(first, part) * np.float32(weight / total / (part.mean() or 1))
    return Distances(first.candidates, values)


@method()
def penalty_weight(distances: Sample[Distances], *, share: Weight = 0.5) -> PenaltyWeight:
    """Fit a penalty's weight as a share of the mean distance between the sample's images."""
    return {"weight": np.array([share * np.mean([probe.mean() for probe in distances] or [0])])}


@method()
def penalise(distances: Distances, penalty: Distances, weight: PenaltyWeight) -> Distances:
    """Add a weighted penalty, such as the squared difference of the log aspect ratios."""
    added = _aligned(distances, penalty) * np.float32(weight["weight"][0])
    return Distances(distances.candidates, distances.values + added)


def _aligned(first: Distances, other: Distances) -> np.ndarray:
    ours, theirs = first.candidates, other.candidates
    if ours is not theirs and not np.array_equal(ours.rows, theirs.rows):
        raise ValueError("Its distances must all have the same candidates.")
    return other.values
