"""The cross-correlation function, on pictures x and m from which their means are subtracted.

    D(x, m) = 1 - max over shifts s of  sum over pixels p of x[p + s] m[p] / (|x| |m|)

x is zero outside its border. D is clipped to 0..1, and is 1 if either picture is flat. x is
held in fixed point, which moves D by about 1e-5 for 32 x 32 icons.

Three rows m0, m1, m2 meet five rows x0 to x4 at three vertical shifts. That takes six products
of rows instead of nine (Karatsuba's trick), and whole numbers lose nothing by it:

    a = x1 (m0 + m1)        shift 0 = a + b + (x0 - x1 - x2) m0
    b = x2 (m0 + m2)        shift 1 = a + c + (x2 - x1 - x3) m1
    c = x3 (m1 + m2)        shift 2 = b + c + (x4 - x2 - x3) m2
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.icons import check_picture
from features.distances import simd
from features.distances.scan import check_alike, scan
from features.engine.methods import Range, method
from features.engine.types import Picture
from features.engine.values import Candidates, Distances, References

LANES = 32
HALF = LANES // 2
#: A step multiplies so many templates with so many references, whose sums all fit the registers.
TILE = 3
SUMS = TILE * TILE
#: The products above: those with m0, m1 and m2 alone, and then a, b and c.
TERMS = 6
ALL_SUMS = SUMS * TERMS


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
    centred = query - query.mean()
    centred /= np.linalg.norm(centred) or 1
    # The query's length in fixed point: as long as 16-bit values and 32-bit sums allow.
    unit = min(2**15 - 1, 2**31 / 256 / query.size**0.5)
    largest = max(np.abs(_factors(centred, shift)).max(), 0.5)
    template = np.rint(centred * min(unit, (2**15 - 3) / largest))
    templates = _shifted(template, shift)
    # Rounding changes the length: in a faint picture, many pixels are rounded the same way.
    unit = float(np.linalg.norm(template - template.mean())) or 1
    rows, columns = query.shape
    correlate = _kernel(simd.REGISTER_BYTES // 2)

    def kernel(data: Any, slots: Any, out: Any) -> None:
        pitch = (-(-rows // 3) * columns // LANES + 2) * LANES
        words = simd.aligned_zeros((TILE, TERMS, pitch), np.int16)
        spare = np.zeros(query.size + 2 * LANES, np.uint8)
        correlate(data, slots, out, *templates, float(unit), words, spare)

    return scan(kernel, references, candidates)


def _factors(template: NDArray[Any], shift: int) -> NDArray[Any]:
    """The template's side of each product: terms x threes of rows x columns, with its margins."""
    rows, columns = template.shape
    threes = -(-rows // 3) + 2 * shift // 3
    padded = np.zeros((3 * threes + 2, columns + 2 * shift))
    padded[shift : shift + rows, shift : shift + columns] = template
    x0, x1, x2, x3, x4 = (padded[row::3][:threes] for row in range(5))
    return np.array([x0 - x1 - x2, x2 - x1 - x3, x4 - x2 - x3, x1, x2, x3])


def _shifted(template: NDArray[Any], shift: int) -> tuple[NDArray[Any], ...]:
    """The factors at each horizontal shift, where each three vertical shifts start, and their sums.

    A sum is NaN for a shift that is too far, and only fills up a three.
    """
    (rows, columns), side = template.shape, 2 * shift + 1
    factors, threes = _factors(template, shift), -(-side // 3)
    planes = np.concatenate([factors[..., dx : dx + columns] for dx in range(side)], axis=1)
    planes = np.pad(planes.reshape(TERMS, -1), ((0, 0), (0, LANES)))
    tops = np.add.outer(np.arange(side) * factors.shape[1], np.arange(threes)).ravel()
    down, across = (
        np.abs(np.arange(length) + shift - (length - 1) / 2 - np.c_[:side]) < length / 2
        for length in (rows, columns)
    )
    sums = np.full((side, 3 * threes), np.nan)
    sums[:, :side] = across @ template.T @ down.T
    return simd.in_blocks(planes, LANES, np.int16), tops * columns, sums.reshape(-1, 3)


@cache
def _kernel(lanes: int) -> Callable[..., None]:
    """A kernel whose vectors are one register of so many 16-bit lanes."""
    half = lanes // 2

    @simd.specialised(lanes)
    def kernel(
        data: Any,
        slots: Any,
        out: Any,
        planes: Any,
        starts: Any,
        sums: Any,
        unit: float,
        words: Any,
        spare: Any,
    ) -> None:
        _, rows, columns = data.shape
        size, pitch, last = -(-rows // 3) * columns, words.shape[2], len(starts) - 1
        zero = simd.full(half, np.int32(0))
        running, products = simd.registers(zero, SUMS), simd.registers(zero, ALL_SUMS)
        means, lengths, best = np.empty((3, TILE))
        for n in range(0, len(slots), TILE):
            count = min(TILE, len(slots) - n)
            for r in range(count):
                simd.fetch(data, slots[min(n + r + TILE, len(slots) - 1)])
                reference = simd.readable(data, slots[n + r], spare)
                own = simd.address(words, r * TERMS * pitch)
                total, energy = _draw(reference, rows, columns, own, pitch)
                means[r], best[r] = total / (rows * columns), 0
                lengths[r] = np.sqrt(energy - total * means[r]) * unit
            for s in range(0, len(starts), TILE):
                for term in range(TERMS):
                    for k in range(SUMS):
                        running[k] = zero
                    plane = simd.address(planes, term * planes.shape[1])
                    for i in range(0, size, lanes):
                        for t in range(TILE):
                            x = simd.load(plane, starts[min(s + t, last)] + i, lanes)
                            for r in range(TILE):
                                m = simd.load(words, (r * TERMS + term) * pitch + i, lanes)
                                running[t * TILE + r] += simd.pair_products(x, m)
                    for k in range(SUMS):
                        products[k * TERMS + term] = running[k]
                for t in range(TILE):
                    for r in range(TILE):
                        at, three = (t * TILE + r) * TERMS, min(s + t, last)
                        a, b, c = products[at + 3], products[at + 4], products[at + 5]
                        shared = a + b, a + c, b + c
                        for dy in range(3):
                            product = simd.total(shared[dy] + products[at + dy])
                            value = product - means[r] * sums[three, dy]
                            best[r] = value if value > best[r] else best[r]
            for r in range(count):
                out[n + r] = max(1 - best[r] / lengths[r], 0) if lengths[r] > 0 else 1

    return kernel


@simd.inlined
def _draw(reference: Any, rows: int, columns: int, words: Any, pitch: int) -> tuple[int, int]:
    """Write the reference's side of each product. Returns its sum, and that of its squares."""
    for first in range(3):
        # From the right, because a row's last vector overruns into the start of the next row.
        for i in range((columns - 1) // LANES * LANES, -1, -LANES):
            at = first * pitch + i
            for row in range(first, rows, 3):
                simd.store(words, at, simd.load(reference, row * columns + i, LANES))
                at += columns
        simd.store(words, at, simd.full(LANES, np.int16(0)))
    ones = simd.full(LANES, np.int16(1))
    total = energy = simd.full(HALF, np.int64(0))
    for i in range(0, pitch - LANES, LANES):
        m0 = simd.load(words, i, LANES)
        m1 = simd.load(words, pitch + i, LANES)
        m2 = simd.load(words, 2 * pitch + i, LANES)
        simd.store(words, 3 * pitch + i, m0 + m1)
        simd.store(words, 4 * pitch + i, m0 + m2)
        simd.store(words, 5 * pitch + i, m1 + m2)
        total += simd.widen(simd.pair_products(m0 + m1 + m2, ones), np.int64)
        squares = simd.pair_squares(m0) + simd.pair_squares(m1) + simd.pair_squares(m2)
        energy += simd.widen(squares, np.int64)
    return simd.total(total), simd.total(energy)
