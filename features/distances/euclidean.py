"""The squared Euclidean distance (Dahmen et al. 2000, equation 2, with the threshold of section 7).

D(x, m) = sum over values i of  min((x[i] - m[i])^2, S)
"""

from typing import Annotated, Any

import numpy as np
from numba import njit

from features.distances import simd
from features.distances.scan import check_alike, frozen, scan
from features.engine.methods import Range, method
from features.engine.types import Array
from features.engine.values import Candidates, Distances, References

LARGEST_SQUARE = 255**2
Threshold = Annotated[int, Range(0, LARGEST_SQUARE)]

LANES = 2 * simd.REGISTER_BYTES
HALF, QUARTER = LANES // 2, LANES // 4
#: The bytes of a sketch, which have a kernel of their own.
SKETCH = 64
#: The most bytes for which no 32-bit lane can overflow.
MOST_BYTES = 2**31 // LARGEST_SQUARE * QUARTER
#: Values of a dtype that numba lacks, or seldom meets, become float32 this many at a time.
CONVERTED = 2**16


@method()
def euclidean(
    query: Array, references: References[Array], candidates: Candidates, *, threshold: Threshold = 0
) -> Distances:
    """The sum of squared differences. No value adds more than ``threshold``, unless that is 0."""
    check_alike(query, references)
    if query.dtype in (np.uint8, np.int8) and query.size <= MOST_BYTES:
        values = simd.in_blocks(query.ravel(), LANES, np.int16)
        if query.size == SKETCH and not threshold:
            return scan(_one_vector, references, candidates, values)
        return scan(_bytes, references, candidates, values, threshold)
    kernel = _floats if query.dtype == np.float32 else _converted
    values, limit = query.astype(np.float32).ravel(), np.float32(threshold or np.inf)
    return scan(kernel, references, candidates, values, limit)


@njit(nogil=True, cache=True, error_model="numpy")
def _bytes(data: Any, slots: Any, out: Any, query: Any, threshold: int) -> None:
    size = data.size // len(data)
    whole, limit = size // LANES * LANES, threshold or LARGEST_SQUARE
    small = size * limit < 2**31
    for n in range(len(slots)):
        simd.fetch_ahead(data, slots, n)
        reference = simd.address(data, slots[n] * size)
        sums = simd.full(QUARTER, np.int32(0))
        for i in range(0, whole, LANES):
            first = _squares(reference, query, i, threshold)
            sums += first + _squares(reference, query, i + HALF, threshold)
        total = np.int64(simd.total(sums)) if small else simd.total(simd.widen(sums, np.int64))
        for i in range(whole, size):
            total += min((np.int32(reference[i]) - query[i]) ** 2, limit)
        out[n] = total


@simd.inlined
def _squares(reference: Any, query: Any, i: int, threshold: int) -> Any:
    """The squared differences of HALF values, added in pairs."""
    d = simd.widen(simd.load(reference, i, HALF), np.int16) - simd.load(query, i, HALF)
    if threshold:
        return simd.pair_sums(np.minimum(simd.reinterpret(d * d, np.uint16), threshold))
    return simd.pair_products(d, d)


@njit(nogil=True, cache=True, error_model="numpy")
def _one_vector(data: Any, slots: Any, out: Any, query: Any) -> None:
    """For sketches, so short that the general loop would spend its time on bookkeeping."""
    own = simd.load(query, 0, SKETCH)
    for n in range(len(slots)):
        d = simd.widen(simd.load(simd.address(data, slots[n] * SKETCH), 0, SKETCH), np.int16) - own
        out[n] = simd.total(simd.pair_products(d, d))


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _floats(data: Any, slots: Any, out: Any, query: Any, limit: np.float32) -> None:
    for n in range(len(slots)):
        reference = simd.address(data, slots[n] * len(query))
        distance = np.float32(0)
        for i in range(len(query)):
            square = (reference[i] - query[i]) ** 2
            distance += limit if square > limit else square
        out[n] = distance


def _converted(data: Any, slots: Any, out: Any, query: Any, limit: np.float32) -> None:
    step = CONVERTED // max(len(query), 1) + 1
    for start in range(0, len(slots), step):
        block = frozen(data[slots[start : start + step]].astype(np.float32))
        _floats(block, np.arange(len(block)), out[start : start + step], query, limit)
