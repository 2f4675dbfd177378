"""The distortion model for whole steps and whole costs, in exact 8- and 16-bit arithmetic.

Pictures are flat arrays, in which a step is an offset. Steps are taken cheapest first, and the
least grey difference so far is squared only when the cost is about to rise.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from features.distances import simd
from features.distances.euclidean import LARGEST_SQUARE
from features.engine.types import Picture

#: The pixels of a step. AVX2 has a quarter of the room in its registers.
BYTES = 256 if simd.REGISTER_BYTES == 64 else 64
WORDS, INTS = BYTES // 2, BYTES // 4


def byte_kernel(query: Picture, costs: NDArray[Any], threshold: int) -> Callable[..., None]:
    """A kernel for ``scan``. ``costs`` is vertical x horizontal steps, and 0 in the middle."""
    offsets, walls = _walls(*query.shape, len(costs) // 2)
    order = costs.argsort(axis=None)
    order = order[order != costs.size // 2]
    prices = np.minimum(costs.ravel()[order], LARGEST_SQUARE).astype(np.intp)
    moves = np.column_stack([offsets[order], order * walls.shape[1], prices])
    values = simd.in_blocks(query.ravel(), BYTES, np.uint8)

    def kernel(data: Any, slots: Any, out: Any) -> None:
        spare = np.zeros(query.size + 2 * (offsets[-1] + BYTES), np.uint8)
        _match(data, slots, out, values, moves, walls, threshold or LARGEST_SQUARE, spare)

    return kernel


@lru_cache(maxsize=4)
def _walls(rows: int, columns: int, reach: int) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
    """For each step its offset, and 255 at the pixels from which it leaves the picture."""
    outside = np.pad(np.zeros((rows, columns), np.uint8), reach, constant_values=255)
    walls = sliding_window_view(outside, (rows, columns)).reshape(-1, rows * columns)
    steps = np.arange(-reach, reach + 1)
    return np.add.outer(steps * columns, steps).ravel(), simd.in_blocks(walls, BYTES, np.uint8)


@njit(nogil=True, cache=True, error_model="numpy")
def _match(
    data: Any, slots: Any, out: Any, query: Any, moves: Any, walls: Any, limit: int, spare: Any
) -> None:
    """A row of ``moves`` is a step's offset, the start of its wall, and its cost."""
    size = data.size // len(data)
    for n in range(len(slots)):
        simd.fetch_ahead(data, slots, n)
        reference = simd.readable(data, slots[n], spare)
        sums = simd.full(INTS, np.int32(0))
        for i in range(0, size, BYTES):
            x = simd.load(query, i, BYTES)
            gap = _gap(x, simd.load(reference, i, BYTES))
            if i + BYTES > size:
                gap = simd.only(gap, 0, size - i)
            even = odd = simd.full(WORDS, np.uint16(limit))
            cost = 0
            for k in range(len(moves)):
                if moves[k, 2] != cost:
                    even, odd = _cheaper(even, odd, gap, cost)
                    cost = moves[k, 2]
                moved = _gap(x, simd.load(reference, i + moves[k, 0], BYTES))
                gap = np.minimum(gap, moved | simd.load(walls, i + moves[k, 1], BYTES))
            even, odd = _cheaper(even, odd, gap, cost)
            sums += simd.pair_sums(even) + simd.pair_sums(odd)
        out[n] = simd.total(simd.widen(sums, np.int64))


@simd.inlined
def _gap(x: Any, m: Any) -> Any:
    return simd.saturating_sub(x, m) | simd.saturating_sub(m, x)


@simd.inlined
def _cheaper(even: Any, odd: Any, gap: Any, cost: int) -> tuple[Any, Any]:
    """The best of the even and the odd pixels so far, or gap^2 + cost where that is less."""
    pairs = simd.reinterpret(gap, np.uint16)
    low, high = pairs & 255, pairs >> 8
    return (
        np.minimum(even, simd.saturating_add(low * low, cost)),
        np.minimum(odd, simd.saturating_add(high * high, cost)),
    )
