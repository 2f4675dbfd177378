"""The distortion model for any radius and costs, after an optional projection on tangents.

The reference is laid out as one flat *plane* per horizontal step, so that a vertical step is an
offset. Wherever a step leaves the picture its plane holds NaN, which no minimum takes.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.tangents import COUNT
from features.distances import simd
from features.distances.costs import steps
from features.engine.types import Picture, Tangents

LANES = 64
#: Seven running sums of this width fit the registers.
NARROW = 32


def float_kernel(
    query: Picture, radius: float, costs: NDArray[Any], threshold: int, basis: Tangents | None
) -> Callable[..., None]:
    """A kernel for ``scan``. ``costs`` is vertical x horizontal ``steps(radius)``."""
    shape, outside = _layout(*query.shape, radius)
    values = simd.in_blocks(query.ravel(), LANES, np.float32)
    vectors = np.empty((0, query.size)) if basis is None else basis.reshape(COUNT, query.size)
    vectors = simd.in_blocks(vectors, LANES, np.float32)
    prices, limit = costs.astype(np.float32, order="C"), np.float32(threshold or np.inf)
    match = _kernel(int(radius), math.ceil(radius), basis is not None)
    fraction = np.float32(radius % 1)

    def kernel(data: Any, slots: Any, out: Any) -> None:
        planes = simd.aligned_zeros(shape, np.float32)
        planes.fill(np.nan)
        spare = np.zeros(query.size + 2 * LANES, np.uint8)
        match(data, slots, out, values, vectors, fraction, prices, limit, outside, planes, spare)

    return kernel


@lru_cache(maxsize=4)
def _layout(rows: int, columns: int, radius: float) -> tuple[tuple[int, ...], NDArray[np.intp]]:
    """The shape of the planes, and the flat indexes in them at which a step leaves the picture.

    A plane is a picture in whole vectors, between equal margins that hold the vertical steps.
    """
    across = steps(radius)
    reached = np.tile(np.arange(columns), rows) + across[:, None]
    outside = (reached < 0) | (reached > columns - 1)
    outside = np.pad(outside, ((0, 0), (0, -rows * columns % LANES)), constant_values=True)
    margin = (len(across) // 2 * columns // LANES + 1) * LANES
    outside = np.pad(outside, ((0, 0), (margin, margin)))
    return outside.shape, np.flatnonzero(outside)


@cache
def _kernel(whole: int, reach: int, projected: bool) -> Callable[..., None]:
    """A kernel in which these are constants, so that its loops over steps unroll.

    ``whole`` and ``reach`` are the radius rounded down and up.
    """
    side = 2 * reach + 1

    @simd.specialised(whole, reach, projected)
    def kernel(
        data: Any,
        slots: Any,
        out: Any,
        query: Any,
        basis: Any,
        fraction: np.float32,
        costs: Any,
        limit: np.float32,
        outside: Any,
        planes: Any,
        spare: Any,
    ) -> None:
        _, rows, columns = data.shape
        size, length, pitch = rows * columns, len(query), planes.shape[1]
        middle = simd.address(planes, reach * pitch + (pitch - length) // 2)
        cost, alphas = simd.address(costs, reach * side), simd.registers(limit, COUNT)
        for n in range(len(slots)):
            simd.fetch_ahead(data, slots, n)
            reference = simd.readable(data, slots[n], spare)
            for i in range(0, length, LANES):
                simd.store(middle, i, simd.load(reference, i, LANES))
            _shift(middle, length, pitch, whole, reach, fraction)
            if projected:
                _project(middle, query, basis, alphas)
            for index in outside:
                simd.address(planes, index)[0] = np.nan
            sums = simd.full(LANES, np.float32(0))
            for i in range(0, length, LANES):
                y = simd.load(query, i, LANES)
                if projected:
                    for t in range(COUNT):
                        y += simd.load(basis, t * length + i, LANES) * alphas[t]
                best = simd.full(LANES, limit)
                for h in range(side):
                    here = simd.address(middle, (h - reach) * pitch + i)
                    for dy in range(-whole, whole + 1):
                        d = simd.load(here, dy * columns, LANES) - y
                        best = np.minimum(best, d * d + cost[dy * side + h])
                    if whole < reach:
                        d = _between(here, -whole * columns, -columns, fraction, y)
                        best = np.minimum(best, d * d + cost[h - reach * side])
                        d = _between(here, whole * columns, columns, fraction, y)
                        best = np.minimum(best, d * d + cost[h + reach * side])
                if i + LANES > size:
                    best = simd.only(best, 0, size - i)
                sums += best
            out[n] = simd.total(sums)

    return kernel


@simd.inlined
def _project(reference: Any, query: Any, basis: Any, alphas: Any) -> None:
    """Set ``alphas[t]`` to <reference - query, basis[t]>."""
    zero = simd.full(NARROW, np.float32(0))
    sums = simd.registers(zero, COUNT)
    for t in range(COUNT):
        sums[t] = zero
    for i in range(0, len(query), NARROW):
        d = simd.load(reference, i, NARROW) - simd.load(query, i, NARROW)
        for t in range(COUNT):
            sums[t] += d * simd.load(basis, t * len(query) + i, NARROW)
    for t in range(COUNT):
        alphas[t] = simd.total(sums[t])


@simd.inlined
def _shift(middle: Any, length: int, pitch: int, whole: int, reach: int, fraction: Any) -> None:
    """Fill the planes on either side of the middle one from it."""
    for i in range(0, length, LANES):
        for dx in range(1, whole + 1):
            simd.store(middle, i - dx * pitch, simd.load(middle, i - dx, LANES))
            simd.store(middle, i + dx * pitch, simd.load(middle, i + dx, LANES))
        if whole < reach:
            simd.store(middle, i - reach * pitch, _between(middle, i - whole, -1, fraction, 0))
            simd.store(middle, i + reach * pitch, _between(middle, i + whole, 1, fraction, 0))


@simd.inlined
def _between(plane: Any, start: int, step: int, fraction: Any, y: Any) -> Any:
    """The values a fraction of a step from ``start``, less ``y``."""
    near = simd.load(plane, start, LANES)
    return (near - y) + (simd.load(plane, start + step, LANES) - near) * fraction
