"""The nearest-neighbour classifiers."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from features.engine.methods import Range, method
from features.engine.values import Distances, Labels, Posteriors


@method()
def knn(
    distances: Distances, labels: Labels, *, k: Annotated[int, Range(1, 1000)] = 1
) -> Posteriors:
    """Each of the k nearest labelled references votes. A tie goes to the nearer neighbour."""
    voters = distances.among(labels.labelled)
    count = len(labels.names)
    votes = labels.votes(voters.nearest(k)[0]).sum(axis=0, dtype=np.float64)
    shares = votes / votes.sum() if votes.any() else np.full(count, 1 / max(count, 1))
    return Posteriors(
        labels.names, shares, np.lexsort((class_distances(distances, labels), -votes.round(5)))
    )


def class_distances(distances: Distances, labels: Labels) -> NDArray[np.float32]:
    """The distance to each class's nearest candidate, or infinity if it has none."""
    nearest = np.full(len(labels.names) + 1, np.inf, np.float32)
    ranked = len(distances.candidates)
    rows, values = distances.candidates.rows[:ranked], distances.values[:ranked]
    if labels.coarse is not None:
        values = np.where(labels.coarse[rows], np.float32(np.inf), values)
    for column in labels.classes[rows].T:
        np.minimum.at(nearest, column, values)
    return nearest[:-1]
