"""The nearest-neighbour classifiers."""

from typing import Annotated

import numpy as np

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
    nearest = np.full(count + 1, np.inf, np.float32)
    ranked = len(voters.candidates)
    for column in labels.classes[voters.candidates.rows[:ranked]].T:
        np.minimum.at(nearest, column, voters.values[:ranked])
    shares = votes / votes.sum() if votes.any() else np.full(count, 1 / max(count, 1))
    return Posteriors(labels.names, shares, np.lexsort((nearest[:-1], -votes.round(5))))
