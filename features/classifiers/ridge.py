"""Local kernel ridge regression (after Bottou and Vapnik 1992): a small model for each query."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from features.distances.scan import check_alike
from features.engine.methods import Range, method
from features.engine.types import VECTOR, Array, FeatureType
from features.engine.values import Distances, Labels, References, Rows

Votes = Annotated[np.ndarray, FeatureType("votes", "A score for each class, near 0 to 1.", VECTOR)]
#: The most values of all neighbours together. Each query multiplies that matrix with itself.
MOST_VALUES = 1 << 23


@method()
def local_ridge(
    query: Array,
    references: References[Array],
    distances: Distances,
    labels: Labels,
    *,
    neighbours: Annotated[int, Range(1, 1024)] = 128,
    gamma: Annotated[float, Range(0.01, 100)] = 0.2,
    ridge: Annotated[float, Range(1e-4, 100)] = 0.002,
) -> Votes:
    """Each class's score from a regression of the nearest references' classes on their features.

    The kernel is exp(-gamma d), with d the squared Euclidean distance over its mean from the query
    to these neighbours. Unlike in a vote, what the neighbours have in common cancels out, and what
    tells their classes apart decides.
    """
    rows, weights = neighbour_weights(
        query, references, distances, labels, neighbours, gamma, ridge
    )
    return np.asarray(weights @ labels.votes(rows))


def neighbour_weights(
    query: Array,
    references: References[Array],
    distances: Distances,
    labels: Labels,
    neighbours: int,
    gamma: float,
    ridge: float,
) -> tuple[Rows, NDArray[np.float64]]:
    """The rows of the nearest labelled references, and each one's weight in the regression."""
    check_alike(query, references)
    if neighbours * query.size > MOST_VALUES:
        raise ValueError(
            f"{neighbours} neighbours of {query.size:,} values each are more than {MOST_VALUES:,} "
            "values. Take fewer neighbours, or a smaller feature."
        )
    rows = distances.among(labels.labelled).nearest(neighbours)[0]
    if not len(rows):
        return rows, np.zeros(0)
    offsets = np.subtract(references[rows], query, dtype=np.float32).reshape(len(rows), -1)
    products = (offsets @ offsets.T).astype(np.float64)
    to_query = products.diagonal()
    between = to_query[:, None] + to_query - 2 * products
    rate = -gamma / (to_query.mean() or 1)
    kernel = np.exp(rate * between) + ridge * np.eye(len(rows))
    return rows, np.linalg.solve(kernel, np.exp(rate * to_query))
