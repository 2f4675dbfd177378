"""Distances that compare two arrays value by value, whatever their shape."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.distances.scan import check_alike, scan
from features.engine.methods import method
from features.engine.types import Array
from features.engine.values import Candidates, Distances, References, Rows

Floats = NDArray[np.float32]

#: Compiles a sum over values. Reordering the terms is what lets it use vector instructions.
summing = njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")

TINY = np.float32(1e-30)


def scan_values(
    kernel: Callable[..., None],
    query: Array,
    references: References[Any],
    candidates: Candidates,
    *arguments: Any,
) -> Distances:
    """``scan`` with each array as a vector and the query as float32."""
    check_alike(query, references)
    vectors: References[Any] = References(
        references.data.reshape(len(references.data), query.size), references.slots
    )
    values = query.astype(np.float32).ravel()
    return scan(kernel, vectors, candidates, values, *arguments)


@method()
def manhattan(query: Array, references: References[Array], candidates: Candidates) -> Distances:
    """The sum of absolute differences."""
    return scan_values(_manhattan, query, references, candidates)


@method()
def cosine(query: Array, references: References[Array], candidates: Candidates) -> Distances:
    """One minus the cosine of the angle between two arrays: 0 to 2, and 1 if one is blank."""
    return scan_values(_cosine, query, references, candidates)


@method()
def chi_squared(query: Array, references: References[Array], candidates: Candidates) -> Distances:
    """Half the sum of (q - r)^2 / (|q| + |r|), over the values that are not both 0."""
    return scan_values(_chi_squared, query, references, candidates)


@summing
def _manhattan(data: NDArray[Any], slots: Rows, out: Floats, query: Floats) -> None:
    for i, slot in enumerate(slots):
        total = np.float32(0)
        for j in range(len(query)):
            total += abs(query[j] - np.float32(data[slot, j]))
        out[i] = total


@summing
def _cosine(data: NDArray[Any], slots: Rows, out: Floats, query: Floats) -> None:
    for i, slot in enumerate(slots):
        # The query's square is summed in the same order as the rest, so that a copy is at 0.
        product = own = other = np.float32(0)
        for j in range(len(query)):
            value = np.float32(data[slot, j])
            product += query[j] * value
            own += query[j] * query[j]
            other += value * value
        lengths = np.sqrt(np.float64(own) * np.float64(other))
        out[i] = max(1 - product / lengths, 0) if lengths else 1


@summing
def _chi_squared(data: NDArray[Any], slots: Rows, out: Floats, query: Floats) -> None:
    for i, slot in enumerate(slots):
        total = np.float32(0)
        for j in range(len(query)):
            q, r = query[j], np.float32(data[slot, j])
            total += (q - r) * (q - r) / max(abs(q) + abs(r), TINY)
        out[i] = total / 2
