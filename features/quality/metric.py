"""The same-patient distance as steps of a network. ``patients`` has its formula."""

from typing import Annotated

import numpy as np

from features.descriptors.encoder import to_int8
from features.descriptors.samples import as_matrix, check_fitted
from features.engine.methods import method
from features.engine.types import FIT, FeatureType, Fit, Vector
from features.engine.values import Distances, Sample
from features.groups.space import unit
from features.quality.patients import TEACHERS, within_patients

PatientAxes = Annotated[
    Fit, FeatureType("patient axes", "The directions in which one patient's films differ.", FIT)
]

#: What a vector's root mean square becomes in int8.
UNIT = 24


@method(version=2)
def patient_metric(signatures: Sample[Vector], strangers: Sample[Distances]) -> PatientAxes:
    """Learns how the signatures of one patient's films differ, so that this counts little.

    ``strangers`` is any distance without a shortlist. A member of the sample is compared with all
    but its own patient's films, which tells who those are.
    """
    matrix = as_matrix(signatures)
    groups = np.arange(len(matrix))
    for row, distances in enumerate(strangers):
        own = np.setdiff1d(np.arange(len(matrix)), distances.candidates.rows)
        groups[row] = own.min(initial=row)
    rows = np.lexsort([groups, np.bincount(groups)[groups] == 1])[:TEACHERS]
    taught = matrix[rows]
    nuisance = within_patients(taught @ taught.T, groups[rows]).T @ taught
    # The metric is I - N'N. Its square root is I - A'A, with these rows as A.
    shares, turn = np.linalg.eigh(nuisance @ nuisance.T)
    axes = (turn / np.sqrt(1 + np.sqrt(1 - shares.clip(0, 1)))).T @ nuisance
    return {"axes": axes[shares > 1e-3]}


@method()
def patient_vector(signature: Vector, metric: PatientAxes) -> Vector:
    """A signature at a fixed length, whose Euclidean distance is least within a patient."""
    axes = metric["axes"]
    if len(axes):
        check_fitted(signature, axes.shape[1:])
        signature = signature - np.einsum("ad,a->d", axes, np.einsum("ad,d->a", axes, signature))
    return to_int8(unit(signature) * (UNIT * np.sqrt(signature.size)))
