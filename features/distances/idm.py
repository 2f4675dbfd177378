"""The image distortion model on gradients, with local context (Keysers et al. 2003).

    D(x, m) = sum over pixels p of  min(cap,  min over shifts s in the window of
              sum over offsets o in the context of  |x[p + o] - m[centre(p) + s + o]|^2)

Offsets that leave the query are left out, and the reference has no gradient outside its border.
The centre of column c is round(c (Wm - 1) / (Wx - 1)), for icons of widths Wx and Wm.

The kernel holds a band of 32 rows of one column in a vector, and walks along the *diagonals* on
which the reference's column minus the query's is constant. Neighbours on a diagonal share their
squared differences, so each is computed once and summed over the context.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np

from features.descriptors.gradients import ABSENT
from features.distances import simd
from features.distances.scan import check_alike, scan
from features.distances.simd import saturating_add, saturating_sub
from features.engine.methods import Range, method
from features.engine.types import Gradients
from features.engine.values import Candidates, Distances, References

BAND = 32
#: The bytes of a band: two derivatives per pixel.
PAIRS = 2 * BAND
#: Up to this cap, saturating 8- and 16-bit arithmetic is exact, and fits twice the lanes.
NARROW_CAP = 127**2
NO_CAP = 2**25


@method(version=2)
def idm(
    query: Gradients,
    references: References[Gradients],
    candidates: Candidates,
    *,
    window: Literal[1, 3, 5, 7, 9] = 5,
    context: Literal[1, 3, 5] = 3,
    cap: Annotated[int, Range(0, 1_000_000)] = 0,
) -> Distances:
    """The gradient image distortion model, for square icons or padded ones of any width.

    Each pixel of the query takes the least squared difference of its ``context`` over a ``window``
    of the reference, and adds no more than ``cap``, unless that is 0. It is not symmetric.
    """
    check_alike(query, references)
    if query.dtype != np.int8 or query.ndim != 3 or query.shape[2] != 2 or not query.size:
        raise ValueError(
            f"Gradients are int8, columns x rows x 2, not {query.dtype} {query.shape}."
        )
    columns, rows, _ = query.shape
    width = int(np.count_nonzero(query[:, 0, 0] != ABSENT))
    narrow = 0 < cap <= NARROW_CAP
    values, sums = (np.int8, np.uint16) if narrow else (np.int16, np.int32)
    kernel = _kernel(window, context)
    # Whole bands with room for the window above and below, and an odd number of cache lines.
    pitch = ((rows + BAND - 1) // BAND + 2 | 1) * PAIRS
    own = simd.aligned_zeros((width + context, pitch), values)
    own[:width, : 2 * rows] = query[:width].reshape(width, 2 * rows)

    def run(data: Any, slots: Any, out: Any) -> None:
        canvas = simd.aligned_zeros((columns + window + context, pitch), values)
        best = simd.aligned_zeros((width, BAND), sums)
        kernel(data, slots, out, own, canvas, best, sums(cap or NO_CAP))

    return scan(run, references, candidates)


@cache
def _kernel(window: int, context: int) -> Callable[..., None]:
    """A kernel in which these are constants, so that its inner loops unroll into registers."""
    reach, half = window // 2, context // 2
    margin, pending_count = reach + half, window * (context - 1)

    @simd.specialised(window, context)
    def kernel(
        data: Any, slots: Any, out: Any, query: Any, canvas: Any, best: Any, cap: Any
    ) -> None:
        rows, width, pitch = data.shape[2], len(best), canvas.shape[1]
        ceiling = simd.full(BAND, cap)
        # For each vertical shift, the sums over the last 1, 2, ... columns of the diagonal.
        pending = simd.registers(ceiling, pending_count)
        for n in range(len(slots)):
            simd.fetch_ahead(data, slots, n)
            other_width = _draw(data, slots[n], canvas, margin)
            sign = 1 if other_width >= width else -1
            distance = done = 0
            while done < rows:
                top = max(done - half, 0)
                own = simd.address(query, 2 * top)
                other = simd.address(canvas, PAIRS + 2 * (top - reach))
                for column in range(width):
                    simd.store(best, column * BAND, ceiling)
                for diagonal in range(-reach, abs(other_width - width) + reach + 1):
                    start = _first_column(diagonal - reach, width, other_width)
                    stop = _first_column(diagonal + reach + 1, width, other_width)
                    for i in range(pending_count):
                        pending[i] = ceiling & 0
                    for column in range(max(start - half, 0), stop + half if start < stop else 0):
                        x = simd.load(own, column * pitch, PAIRS)
                        # Past the query's edge, blank meets the canvas's blank first column.
                        facing = margin + column + sign * diagonal if column < width else 0
                        least = ceiling
                        for shift in range(window):
                            m = simd.load(other, facing * pitch + 2 * shift, PAIRS)
                            squares = across = simd.pair_squares(saturating_sub(x, m))
                            for i in range(shift * (context - 1), (shift + 1) * (context - 1)):
                                across, pending[i] = saturating_add(pending[i], squares), across
                            least = np.minimum(least, _sum_down(across, half, rows - top))
                        if column - half >= start:
                            at = (column - half) * BAND
                            simd.store(best, at, np.minimum(least, simd.load(best, at, BAND)))
                end = rows if rows <= top + BAND else top + BAND - half
                distance += _sum_rows(best, done - top, end - top)
                done = end
            out[n] = distance

    return kernel


@simd.inlined
def _draw(data: Any, slot: int, canvas: Any, margin: int) -> int:
    """Copy a reference into a canvas, ``margin`` columns and a band in. Returns its width."""
    _, columns, rows, _ = data.shape
    pitch, whole = canvas.shape[1], 2 * rows // PAIRS * PAIRS
    width = 0
    while width == 0 or (width < columns and data[slot, width, 0, 0] != ABSENT):
        source = simd.address(data, (slot * columns + width) * 2 * rows)
        target = simd.address(canvas, (margin + width) * pitch + PAIRS)
        for i in range(0, whole, PAIRS):
            simd.store(target, i, simd.load(source, i, PAIRS))
        for i in range(whole, 2 * rows):
            target[i] = source[i]
        width += 1
    for i in range((margin + width) * pitch, (2 * margin + width) * pitch, PAIRS):
        simd.store(canvas, i, simd.full(PAIRS, np.int8(0)))
    return width


@simd.inlined
def _first_column(away: int, width: int, other_width: int) -> int:
    """The first of the query's columns whose centre is at least ``away`` columns from itself."""
    gap = abs(other_width - width)
    if away <= 0:
        return 0
    if away > gap or width == 1:
        return width
    # The least c with round(c gap / (width - 1)) >= away, where halves round to the right.
    return ((2 * away - 1) * (width - 1) + 2 * gap - (other_width > width)) // (2 * gap)


@simd.inlined
def _sum_down(band: Any, half: int, rows: int) -> Any:
    """Each row plus the ``half`` rows on either side of it, of the first ``rows`` rows."""
    box, rows = band, min(rows, BAND)
    if half >= 1:
        box = saturating_add(box, simd.only(simd.roll(band, 1), 1, BAND))
        box = saturating_add(box, simd.only(simd.roll(band, -1), 0, rows - 1))
    if half >= 2:
        box = saturating_add(box, simd.only(simd.roll(band, 2), 2, BAND))
        box = saturating_add(box, simd.only(simd.roll(band, -2), 0, rows - 2))
    return box


@simd.inlined
def _sum_rows(best: Any, start: int, stop: int) -> int:
    sums = simd.full(BAND, np.int32(0))
    for column in range(len(best)):
        sums += simd.widen(simd.load(best, column * BAND, BAND), np.int32)
    return simd.total(simd.widen(simd.only(sums, start, stop), np.int64))
