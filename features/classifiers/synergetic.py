"""Haken's synergetic classifier (Haken 1991; Dahmen et al. 2000, section 7.1)."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.samples import as_matrix, check_fitted
from features.engine.methods import method
from features.engine.types import FIT, FeatureType, Fit, Vector
from features.engine.values import Labels, Posteriors, Sample

Prototypes = Annotated[
    Fit, FeatureType("adjoints", "A prototype and its adjoint vector for each class.", FIT)
]

#: Prototypes that differ by less than float32 features can tell count as linearly dependent.
DEPENDENT = 1e-6


@method()
def prototypes(vectors: Sample[Vector], labels: Labels) -> Prototypes:
    """Each class's mean pattern, and the adjoint vector that answers to it and to no other."""
    rows = np.flatnonzero(labels.labelled[: len(vectors)])
    if not len(rows):
        none = np.empty((0, 0))
        return {"names": np.array([], str), "prototypes": none, "adjoints": none}
    votes = labels.votes(rows)
    present = votes.any(axis=0)
    patterns = _normalised(as_matrix([vectors[row] for row in rows]))
    means = _normalised(votes[:, present].T @ patterns)
    return {
        "names": np.array(labels.names, str)[present],
        "prototypes": means,
        "adjoints": np.linalg.pinv(means, DEPENDENT).T.copy(),
    }


@method()
def synergetic(query: Vector, prototypes: Prototypes, labels: Labels) -> Posteriors:
    """Posteriors in proportion to the squared order parameters: the query along each adjoint.

    Haken's dynamics let the order parameter of largest magnitude win, so they need not be run.
    """
    strength = {}
    if len(prototypes["names"]):
        check_fitted(query, prototypes["adjoints"].shape[1:])
        order = prototypes["adjoints"] @ _normalised(query)
        strength = dict(zip(prototypes["names"].tolist(), order**2, strict=True))
    weights = np.array([strength.get(name, 0.0) for name in labels.names])
    if not weights.any():
        weights = np.ones(len(weights))
    return Posteriors(labels.names, weights / weights.sum(), np.argsort(-weights, kind="stable"))


def _normalised(vectors: NDArray[Any]) -> NDArray[np.float64]:
    """With mean 0 and length 1, along the last axis. A constant vector becomes 0."""
    centred = vectors - vectors.mean(axis=-1, keepdims=True, dtype=np.float64)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.asarray(centred / np.where(lengths, lengths, 1))
