"""Linear projections: principal components and Fisher's discriminants."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.samples import as_matrix, check_fitted
from features.engine.methods import Range, method
from features.engine.types import FIT, Array, FeatureType, Fit, Vector
from features.engine.values import Labels, Sample

Projection = Annotated[
    Fit, FeatureType("projection", "A mean and components, each in the shape of the input.", FIT)
]
Components = Annotated[int, Range(1, 512)]
Matrix = NDArray[np.floating[Any]]

#: Discriminants are sought among this many principal components, which bounds time and noise.
SUBSPACE = 256
#: The share of the mean within-class variance that is added in every direction.
SHRINKAGE = 0.1


@method()
def flatten(feature: Array) -> Vector:
    """Any array as a vector, row after row."""
    return feature.reshape(-1)


@method()
def pca(vectors: Sample[Array], *, components: Components = 64) -> Projection:
    """The directions in which the sample varies most, or as many as it has."""
    if not vectors:
        return {"mean": np.empty(0, np.float32), "components": np.empty((1, 0), np.float32)}
    mean, centred = _centre(as_matrix(vectors))
    return _projection(mean, _principal_axes(centred, components), vectors[0].shape)


@method()
def lda(vectors: Sample[Array], labels: Labels, *, components: Components = 32) -> Projection:
    """The directions that separate the classes best: at most one fewer than there are classes.

    With fewer than two classes there is nothing to separate, and these are principal components.
    """
    from scipy.linalg import eigh

    rows = np.flatnonzero(labels.labelled[: len(vectors)])
    votes = labels.votes(rows).astype(np.float64)
    votes = votes[:, votes.any(axis=0)]
    if votes.shape[1] < 2:
        return pca(vectors, components=components)
    mean, centred = _centre(as_matrix([vectors[row] for row in rows]))
    axes = _principal_axes(centred, SUBSPACE)
    between, within = _scatter((centred @ axes.T).astype(np.float64), votes)
    discriminants = eigh(between, within)[1].T[::-1][: min(components, votes.shape[1] - 1)]
    return _projection(mean, discriminants @ axes, vectors[0].shape)


@method()
def project(feature: Array, projection: Projection) -> Vector:
    """A feature's coordinate along each component of a projection."""
    mean, components = projection["mean"], projection["components"]
    if not mean.size:  # Fitted on an empty collection.
        return np.zeros(len(components), np.float32)
    check_fitted(feature, mean.shape)
    centred = np.subtract(feature, mean, dtype=np.float32)
    return np.asarray(components.reshape(len(components), -1) @ centred.ravel())


def _centre(matrix: Matrix) -> tuple[Matrix, Matrix]:
    mean = matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
    matrix -= mean
    return mean, matrix


def _principal_axes(centred: Matrix, count: int) -> Matrix:
    from sklearn.utils.extmath import randomized_svd

    count = max(min(count, len(centred) - 1, centred.shape[1]), 1)
    return np.asarray(randomized_svd(centred, count, n_iter=4, random_state=0)[2])


def _scatter(centred: Matrix, votes: Matrix) -> tuple[Matrix, Matrix]:
    """The covariance between classes, and the regularised one within them."""
    sums = votes.T @ centred
    mass = votes.sum()
    between = sums.T @ (sums / votes.sum(axis=0)[:, None]) / mass
    total = (centred.T * votes.sum(axis=1)) @ centred / mass
    within = total - between
    # Classes of one image each have no spread of their own to shrink towards.
    spread = max(np.trace(within), 1e-3 * np.trace(total)) / len(total) or 1
    return between, within + SHRINKAGE * spread * np.eye(len(total))


def _projection(mean: Matrix, components: Matrix, shape: tuple[int, ...]) -> Fit:
    return {
        "mean": mean.reshape(shape),
        "components": np.ascontiguousarray(components, np.float32).reshape(-1, *shape),
    }
