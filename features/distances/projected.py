"""The Euclidean distance after a projection that is applied when a query is run."""

import threading
from collections import deque
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from features.descriptors.projections import Projection, project
from features.distances.euclidean import euclidean
from features.distances.scan import check_alike
from features.engine.methods import method
from features.engine.types import Array, Fit
from features.engine.values import Candidates, Distances, References

#: This many values are converted to float32 at a time.
BLOCK = 2**20
#: A set of references remembers its coordinates under this many projections: one for each level.
REMEMBERED = 8

_coordinates: WeakKeyDictionary[References[Any], deque[tuple[Fit, References[Any]]]]
_coordinates = WeakKeyDictionary()
_projecting = threading.Lock()


@method()
def projected(
    query: Array, references: References[Array], candidates: Candidates, projection: Projection
) -> Distances:
    """The squared Euclidean distance between coordinates in a projection, such as that of lda.

    Collected features must not depend on labels. So collect the feature that the projection was
    fitted to, and let this method project both the query and the references.
    """
    check_alike(query, references)
    if not projection["mean"].size:  # Fitted on an empty collection.
        return euclidean(query, references, candidates)
    return euclidean(project(query, projection), _remembered(references, projection), candidates)


def _remembered(references: References[Any], projection: Fit) -> References[Any]:
    with _projecting:
        known = _coordinates.setdefault(references, deque(maxlen=REMEMBERED))
        for fit, coordinates in known:
            if fit is projection:
                return coordinates
        known.append((projection, _project_all(references, projection)))
        return known[-1][1]


def _project_all(references: References[Any], projection: Fit) -> References[Any]:
    mean = projection["mean"].ravel()
    axes = projection["components"].reshape(-1, len(mean)).T
    coordinates = np.empty((len(references), axes.shape[1]), np.float32)
    rows, step = np.arange(len(references)), BLOCK // len(mean) + 1
    for start in rows[::step]:
        block = references[rows[start : start + step]].reshape(-1, len(mean))
        coordinates[start : start + step] = np.subtract(block, mean, dtype=np.float32) @ axes
    return References.of(coordinates)
