"""The squared Euclidean distance (Dahmen et al. 2000, equation 2)."""

from typing import Annotated, Any

import numpy as np

from features.distances.scan import check_alike, scan
from features.engine.methods import Range, method
from features.engine.types import Array
from features.engine.values import Candidates, Distances, References

Threshold = Annotated[int, Range(0, 65025)]


@method()
def euclidean(
    query: Array, references: References[Array], candidates: Candidates, *, threshold: Threshold = 0
) -> Distances:
    """The sum of squared differences. No value adds more than ``threshold``, unless that is 0."""
    check_alike(query, references)

    def kernel(data: Any, slots: Any, out: Any) -> None:
        squares = (data[slots].astype(np.float32) - query).reshape(len(slots), -1) ** 2
        out[:] = np.minimum(squares, threshold or np.inf).sum(axis=1)

    return scan(kernel, references, candidates, microseconds=1)
