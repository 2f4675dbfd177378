"""Ranks references by their class as well as by their look."""

from typing import Annotated

import numpy as np

from features.engine.methods import Range, method
from features.engine.values import Distances, Labels, Posteriors


@method()
def agreement(
    distances: Distances,
    posteriors: Posteriors,
    labels: Labels,
    *,
    strength: Annotated[float, Range(0, 10)] = 0.3,
) -> Distances:
    """Stretch a distance by up to ``strength``, as far as the reference's class is not the query's.

    A near copy stays first whatever its label. An unlabelled reference counts as if it had the
    query's own posteriors, so that it is neither hidden nor preferred.
    """
    rows, probabilities = distances.candidates.rows, posteriors.probabilities
    shared = np.append(probabilities, 0)[labels.classes[rows]].sum(axis=1)
    shared[~labels.labelled[rows]] = np.square(probabilities).sum() if len(probabilities) else 1
    factors = (1 + strength * (1 - shared)).astype(np.float32)
    return Distances(distances.candidates, distances.values * factors)
