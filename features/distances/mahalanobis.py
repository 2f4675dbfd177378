"""The Mahalanobis distance with a diagonal covariance, which compares Castelli vectors."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.samples import as_matrix, check_fitted
from features.distances.vectors import TINY, Floats, scan_values, summing
from features.engine.methods import method
from features.engine.types import FIT, FeatureType, Fit, Vector
from features.engine.values import Candidates, Distances, References, Rows, Sample

Variances = Annotated[
    Fit, FeatureType("variances", "The mean and the variance of each value of a vector.", FIT)
]

#: A value's deviation counts as at least this share of its mean, or rounding would outweigh all.
LEAST_DEVIATION = 1e-3


@method()
def variances(vectors: Sample[Vector]) -> Variances:
    """How much each value of a vector varies over the collection."""
    matrix = as_matrix(vectors).astype(np.float64)
    if not vectors:
        return {"mean": np.empty(0), "variances": np.empty(0)}
    return {"mean": matrix.mean(axis=0), "variances": matrix.var(axis=0)}


@method()
def mahalanobis(
    query: Vector, references: References[Vector], candidates: Candidates, variances: Variances
) -> Distances:
    """The sum of squared differences, each divided by the variance of its value."""
    weights = np.ones(query.size, np.float32)
    if variances["mean"].size:
        check_fitted(query, variances["mean"].shape)
        guarded = np.maximum(variances["variances"], (LEAST_DEVIATION * variances["mean"]) ** 2)
        np.divide(1, guarded, out=weights, where=guarded > TINY)
    return scan_values(_weighted_squares, query, references, candidates, weights)


@summing
def _weighted_squares(
    data: NDArray[Any], slots: Rows, out: Floats, query: Floats, weights: Floats
) -> None:
    for i, slot in enumerate(slots):
        total = np.float32(0)
        for j in range(len(query)):
            difference = query[j] - np.float32(data[slot, j])
            total += weights[j] * difference * difference
        out[i] = total
