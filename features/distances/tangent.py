"""Tangent distance (Dahmen et al. 2000, equations 5 and 6).

    D(x, m) = sum over pixels p of  min(S, r[p]^2)

r is what remains of m - x outside the span of x's tangents, or of both pictures' tangents.
"""

from typing import Any, Literal

import numpy as np
from numba import njit

from features.descriptors.tangents import (
    COUNT,
    Seventh,
    orthonormalise,
    remove_span,
    tangents,
    write_tangents,
)
from features.distances import simd
from features.distances.distortion import match
from features.distances.euclidean import Threshold
from features.distances.scan import check_alike, frozen, scan
from features.engine.methods import method
from features.engine.types import Picture
from features.engine.values import Candidates, Distances, References


@method(version=2)
def tangent(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    *,
    sides: Literal[1, 2] = 1,
    threshold: Threshold = 0,
    seventh: Seventh = "brightness",
) -> Distances:
    """The squared distance that small shifts, turns, scalings and a change of dose cannot explain.

    With one side only the query is transformed; with two, the reference is too. No pixel adds more
    than ``threshold``, unless that is 0.
    """
    basis = tangents(query, seventh=seventh)
    if sides == 1:
        return match(query, references, candidates, 0, np.zeros((1, 1)), threshold, basis)
    check_alike(query, references)
    limit = np.float32(threshold or np.inf)

    def kernel(data: Any, slots: Any, out: Any) -> None:
        span = simd.aligned_zeros((2 * COUNT + 1, query.size), np.float32)
        span[:COUNT] = basis.reshape(COUNT, query.size)
        _two_sided(data, slots, out, frozen(query.ravel()), span, seventh == "thickness", limit)

    return scan(kernel, references, candidates)


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _two_sided(
    data: Any, slots: Any, out: Any, query: Any, span: Any, thickness: bool, limit: np.float32
) -> None:
    """``span`` holds the query's tangents, and has room for a reference's and the remainder."""
    both, remainder = span[: 2 * COUNT], span[2 * COUNT]
    for n in range(len(slots)):
        write_tangents(data[slots[n]], thickness, both[COUNT:])
        orthonormalise(both, COUNT)
        reference = simd.address(data, slots[n] * len(query))
        for i in range(len(query)):
            remainder[i] = np.float32(reference[i]) - np.float32(query[i])
        remove_span(remainder, both)
        distance = np.float32(0)
        for i in range(len(query)):
            square = remainder[i] * remainder[i]
            distance += limit if square > limit else square
        out[n] = distance
