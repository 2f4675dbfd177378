"""Whether an image is of a kind that the collection holds at all."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.encoder import Tokens
from features.engine.methods import Added, Range, method
from features.engine.types import FIT, FeatureType, Fit, Scalar, Vector
from features.engine.values import Sample

Familiar = Annotated[
    Fit, FeatureType("familiar", "The ellipsoid that holds a collection's own kind.", FIT)
]
Usual = Annotated[Fit, FeatureType("usual values", "Where a collection's vectors lie.", FIT)]

#: The share of the mean variance that is added in every direction.
SHRINKAGE = 0.1
#: Fewer images say nothing about what is unusual.
FEWEST = 10
#: The limit grows by this over the number of images, as a small sample misses the rare kinds.
CAUTION = 8
#: The covariance has the square of this many values.
MOST_VALUES = 1024


@method()
def familiar_kind(
    tokens: Sample[Tokens],
    *,
    false_alarms: Annotated[float, Range(0, 0.5)] = 0.01,
    shrinkage: Annotated[float, Range(1e-4, 10), Added(SHRINKAGE)] = SHRINKAGE,
) -> Familiar:
    """Fit a Gaussian to the mean tokens, and the Mahalanobis distance that few images exceed.

    The limit comes from each image's distance to the Gaussian of the others.
    """
    return _ellipsoid(np.array([_gist(member) for member in tokens]), false_alarms, shrinkage)


@method()
def strangeness(tokens: Tokens, familiar: Familiar) -> Scalar:
    """The squared Mahalanobis distance from the collection's kind, over the fit's limit."""
    return _remoteness(_gist(tokens), familiar)


@method()
def usual_values(features: Sample[Vector]) -> Usual:
    """Fit a Gaussian to short vectors, and the Mahalanobis distance that half of them exceed."""
    if features and features[0].size > MOST_VALUES:
        raise ValueError(f"The feature has more than {MOST_VALUES} values. Project it first.")
    return _ellipsoid(np.array(features, np.float64), 0.5, 1e-4)


@method()
def unusualness(feature: Vector, usual: Usual) -> Scalar:
    """The squared Mahalanobis distance from the collection's vectors, over the median one's."""
    return _remoteness(feature, usual)


def _ellipsoid(points: NDArray[np.float64], outside: float, shrinkage: float) -> Fit:
    count = len(points)
    if count < FEWEST:
        return {}
    mean = points.mean(axis=0)
    centred = points - mean
    scatter, axes = np.linalg.eigh(centred.T @ centred)
    axes /= np.sqrt(scatter + (shrinkage * scatter.mean() or 1e-9))
    # Sherman and Morrison's formula takes an image out of the mean and the scatter.
    factor = count / (count - 1)
    leverages = factor * np.square(centred @ axes).sum(axis=1)
    left_out = factor * leverages / (1 - leverages)
    limit = np.quantile(left_out, 1 - outside) * (1 + CAUTION / count)
    return {"mean": mean, "axes": (axes / np.sqrt(limit or 1)).astype(np.float32)}


def _remoteness(point: NDArray[Any], ellipsoid: Fit) -> Scalar:
    if not ellipsoid:
        return np.zeros(1, np.float32)
    offset = (point - ellipsoid["mean"]).astype(np.float32)
    return np.square(np.einsum("c,ck->k", offset, ellipsoid["axes"])).sum(keepdims=True)


def _gist(tokens: Tokens) -> NDArray[np.float64]:
    """The direction of the mean token: what the picture is made of, wherever in it."""
    mean = tokens.mean(axis=(0, 1))
    return np.asarray(mean / (np.sqrt(np.square(mean).sum()) or 1))
