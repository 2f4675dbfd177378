"""The cross-correlation function, on pictures x and m from which their means are subtracted.

    D(x, m) = 1 - max over shifts s of  sum over pixels p of x[p + s] m[p] / (|x| |m|)

x is zero outside its border. D is clipped to 0..1, and is 1 if either picture is flat. x is
held in fixed point, which moves D by about 1e-5 for 32 x 32 icons.
"""

from typing import Annotated, Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.descriptors.icons import check_picture
from features.distances import simd
from features.distances.scan import check_alike, scan
from features.engine.methods import Range, method
from features.engine.types import Picture
from features.engine.values import Candidates, Distances, References

LANES = 64
HALF = LANES // 2


@method(version=2)
def ccf(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    *,
    shift: Annotated[int, Range(0, 8)] = 4,
) -> Distances:
    """One minus the best normalised correlation over shifts of up to ``shift`` pixels."""
    check_picture(query)
    check_alike(query, references)
    # The query's length in fixed point: as long as 16-bit values and 32-bit sums allow.
    unit = min(2**15 - 1, 2**31 / 256 / query.size**0.5)
    centred = query - query.mean()
    template = np.rint(centred * (unit / (np.linalg.norm(centred) or 1)))
    planes, starts, sums = _shifted(template, shift)
    # Rounding changes the length: in a faint picture, many pixels are rounded the same way.
    unit = float(np.linalg.norm(template - template.mean())) or 1

    def kernel(data: Any, slots: Any, out: Any) -> None:
        words = simd.in_blocks(query.ravel(), LANES, np.int16)
        _correlate(data, slots, out, planes, starts, sums, float(unit), words)

    return scan(kernel, references, candidates)


def _shifted(template: NDArray[Any], shift: int) -> tuple[NDArray[Any], ...]:
    """One plane per horizontal shift, where in them each shifted template starts, and its sum."""
    (rows, columns), side = template.shape, 2 * shift + 1
    padded = np.zeros((rows + 2 * shift, columns + 2 * shift), np.int16)
    padded[shift : shift + rows, shift : shift + columns] = template
    planes = simd.aligned_zeros((side * len(padded) + LANES, columns), np.int16)
    for dx in range(side):
        planes[dx * len(padded) : (dx + 1) * len(padded)] = padded[:, dx : dx + columns]
    tops = np.add.outer(np.arange(side) * len(padded), np.arange(side)).ravel()
    above = np.append(0, planes.sum(axis=1).cumsum())
    return planes, tops * columns, above[tops + rows] - above[tops]


@njit(nogil=True, cache=True, error_model="numpy")
def _correlate(
    data: Any, slots: Any, out: Any, planes: Any, starts: Any, sums: Any, unit: float, words: Any
) -> None:
    size, last = data.size // len(data), len(starts) - 1
    for n in range(len(slots)):
        simd.fetch_ahead(data, slots, n)
        reference = simd.address(data, slots[n] * size)
        total = energy = 0
        for i in range(size):
            words[i] = reference[i]
            total += reference[i]
            energy += reference[i] * reference[i]
        mean, best = total / size, 0.0
        # Three shifts at a time share each load of the reference.
        for s in range(0, len(starts), 3):
            t, u = min(s + 1, last), min(s + 2, last)
            a = b = c = simd.full(HALF, np.int32(0))
            for i in range(0, size, LANES):
                m = simd.load(words, i, LANES)
                a += simd.pair_products(m, simd.load(planes, starts[s] + i, LANES))
                b += simd.pair_products(m, simd.load(planes, starts[t] + i, LANES))
                c += simd.pair_products(m, simd.load(planes, starts[u] + i, LANES))
            best = max(best, simd.total(a) - mean * sums[s])
            best = max(best, simd.total(b) - mean * sums[t])
            best = max(best, simd.total(c) - mean * sums[u])
        length = np.sqrt(energy - total * mean) * unit
        out[n] = max(1 - best / length, 0) if length > 0 else 1
