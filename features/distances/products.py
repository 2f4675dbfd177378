"""Cosines of many vectors with a table of bytes, which takes a quarter of the memory of floats."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.distances import simd
from features.parallel import cores, spread

LANES = simd.REGISTER_BYTES // 2
#: The vectors and the rows whose sums are kept in registers.
VECTORS, ROWS = 4, 2
SUMS = VECTORS * ROWS
#: So many values of those vectors stay in the first cache, and of so many rows in the second.
VALUES, BLOCK = 2048, 64
#: A vector is rounded to whole numbers at this length, which usually moves a cosine by less than
#: 2e-4. The sums fit 32 bits for rows of up to 2^18 values.
LENGTH = 32_000


class ByteTable:
    def __init__(self, rows: NDArray[np.int8]) -> None:
        self._rows = _padded(rows, ROWS, np.int8)
        self._lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float32)).clip(1)

    def cosines(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        """Of each vector, whose length is 1 or 0, with each row. A blank row gives 0."""
        whole = _padded(np.rint(vectors * LENGTH), VECTORS, np.int16)
        share = ROWS * -(-len(self._rows) // (ROWS * cores()))
        starts = range(0, len(self._rows), share)
        parts = spread(lambda start: products(whole, self._rows[start : start + share]), starts)
        found = np.hstack(parts)[: len(vectors), : len(self._lengths)]
        return np.divide(found, LENGTH * self._lengths, dtype=np.float32)


def _padded(rows: NDArray[Any], multiple: int, dtype: type[np.integer[Any]]) -> NDArray[Any]:
    count, values = rows.shape
    padded = simd.aligned_zeros((count + -count % multiple, values + -values % LANES), dtype)
    padded[:count, :values] = rows
    return padded


@njit(nogil=True, cache=True)
def products(vectors: NDArray[np.int16], rows: NDArray[np.int8]) -> NDArray[np.int32]:
    """``vectors @ rows.T``. Their shapes are multiples of VECTORS or ROWS, and of LANES."""
    found, width = np.zeros((len(vectors), len(rows)), np.int32), rows.shape[1]
    zeros = simd.full(LANES, np.int16(0))
    zero = simd.pair_products(zeros, zeros)
    sums = simd.registers(zero, SUMS)
    for block in range(0, len(rows), BLOCK):
        for start in range(0, width, VALUES):
            for i in range(0, len(vectors), VECTORS):
                for j in range(block, min(block + BLOCK, len(rows)), ROWS):
                    for n in range(SUMS):
                        sums[n] = zero
                    for k in range(start, min(start + VALUES, width), LANES):
                        for r in range(ROWS):
                            row = simd.widen(simd.load(rows, (j + r) * width + k, LANES), np.int16)
                            for v in range(VECTORS):
                                vector = simd.load(vectors, (i + v) * width + k, LANES)
                                sums[v * ROWS + r] += simd.pair_products(vector, row)
                    for n in range(SUMS):
                        found[i + n // ROWS, j + n % ROWS] += simd.total(sums[n])
    return found
