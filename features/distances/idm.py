"""The image distortion model on gradients, with local context (Keysers et al. 2003).

    D(x, m) = sum over pixels p of  min(cap,  min over shifts s in the window of
              sum over offsets o in the context of  |x[p + o] - m[centre(p) + s + o]|^2)

Offsets that leave the query are left out, and the reference has no gradient outside its border.
The centre of column c is round(c (Wm - 1) / (Wx - 1)), for icons of widths Wx and Wm.

The kernel holds a band of 32 rows of one column in a vector, and walks along the *diagonals* on
which the reference's column minus the query's is constant. Neighbours on a diagonal share their
squared differences, so each is computed once and summed over the context. A band's rows are *dealt*
to hands of one register each, so the rows above and below are mostly in other registers, and
few lanes have to move for the sum.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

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
    hands = max(BAND * np.dtype(sums).itemsize // simd.REGISTER_BYTES, 2)
    # Only AVX-512 has registers for all vertical shifts at once.
    together = window if simd.REGISTER_BYTES == 64 else 1
    kernel = _kernel(window, context, hands, together, rows != BAND)
    bands, pitch = _bands(query[:width], context // 2, hands, values, sums), _pitch(window, hands)

    def run(data: Any, slots: Any, out: Any) -> None:
        canvas = simd.aligned_zeros((columns, (rows // BAND + 4) * PAIRS), np.int8)
        dealt = simd.aligned_zeros((columns + window + context, pitch), values)
        best = simd.aligned_zeros((width, BAND), sums)
        kernel(data, slots, out, bands, canvas, dealt, best, sums(cap or NO_CAP))

    return scan(run, references, candidates)


def _bands(
    query: Gradients, half: int, hands: int, values: DTypeLike, sums: DTypeLike
) -> tuple[Any, ...]:
    """Each band's first row, its dealt columns, and masks of the rows that exist and that count.

    Bands overlap, so that every row has its whole context in the one band in which it counts.
    """
    width, rows, _ = query.shape
    tops = np.arange(0, max(rows - 2 * half, 1), BAND - 2 * half)
    lanes = np.add.outer(tops, simd.dealt_order(BAND, hands))
    own = simd.aligned_zeros((len(tops), width, BAND, 2), values)
    own[:] = query.take(lanes, axis=1, mode="clip").swapaxes(0, 1)
    exists = lanes < rows
    counts = exists & (np.searchsorted(tops[1:] + half, lanes, "right") == np.c_[: len(tops)])
    return tops, own, -exists.astype(sums), -counts.astype(np.int32)


def _pitch(window: int, hands: int) -> int:
    """The values in a reference's dealt column. Each vertical shift starts one hand further on."""
    return -(-(hands + window - 1) // hands) * PAIRS


@cache
def _kernel(
    window: int, context: int, hands: int, together: int, ragged: bool
) -> Callable[..., None]:
    """A kernel in which these are constants, so that its inner loops unroll into registers.

    One walk along a diagonal tries ``together`` vertical shifts. ``ragged`` says that a band may
    reach past the last row.
    """
    reach, half = window // 2, context // 2
    margin, kept = reach + half, context - 1
    pitch, hand, all_kept = _pitch(window, hands), PAIRS // hands, together * kept

    @simd.specialised(window, context, hands, together, ragged)
    def kernel(
        data: Any, slots: Any, out: Any, bands: Any, canvas: Any, dealt: Any, best: Any, cap: Any
    ) -> None:
        tops, query, existing, counting = bands
        width, ceiling = len(best), simd.full(BAND, cap)
        # For each vertical shift of a walk, the squares in the last columns of the diagonal.
        recent = simd.registers(ceiling, all_kept)
        for n in range(len(slots)):
            simd.fetch_ahead(data, slots, n)
            other_width = _draw(data, slots[n], canvas)
            sign = 1 if other_width >= width else -1
            distance = 0
            for band in range(len(tops)):
                own = simd.address(query, band * width * PAIRS)
                exists = simd.load(existing, band * BAND, BAND)
                _deal(canvas, tops[band] - reach, other_width, hands, dealt, pitch, margin)
                for column in range(width):
                    simd.store(best, column * BAND, ceiling)
                for diagonal in range(-reach, abs(other_width - width) + reach + 1):
                    start = _first_column(diagonal - reach, width, other_width)
                    stop = _first_column(diagonal + reach + 1, width, other_width)
                    for first in range(0, window if start < stop else 0, together):
                        at = (margin + sign * diagonal) * pitch + first * hand
                        line = own, simd.address(dealt, at), pitch, width
                        for shift in range(together):
                            for i in range(kept):
                                squares = _squares(line, start - half + i, shift * hand)
                                recent[shift * kept + i] = squares
                        for column in range(start, stop):
                            least = simd.load(best, column * BAND, BAND)
                            for shift in range(together):
                                across = squares = _squares(line, column + half, shift * hand)
                                for i in range(shift * kept + kept - 1, shift * kept - 1, -1):
                                    across = saturating_add(across, recent[i])
                                    squares, recent[i] = recent[i], squares
                                across = across & exists if ragged else across
                                least = np.minimum(least, _sum_down(across, half, hands))
                            simd.store(best, column * BAND, least)
                distance += _sum_rows(best, simd.load(counting, band * BAND, BAND))
            out[n] = distance

    return kernel


@simd.inlined
def _draw(data: Any, slot: int, canvas: Any) -> int:
    """Copy a reference into a canvas, a band down. Returns its width."""
    _, columns, rows, _ = data.shape
    pitch, whole = canvas.shape[1], 2 * rows // PAIRS * PAIRS
    width = 0
    while width == 0 or (width < columns and data[slot, width, 0, 0] != ABSENT):
        source = simd.address(data, (slot * columns + width) * 2 * rows)
        target = simd.address(canvas, width * pitch + PAIRS)
        for i in range(0, whole, PAIRS):
            simd.store(target, i, simd.load(source, i, PAIRS))
        for i in range(whole, 2 * rows):
            target[i] = source[i]
        width += 1
    return width


@simd.inlined
def _deal(
    canvas: Any, top: int, width: int, hands: int, dealt: Any, pitch: int, margin: int
) -> None:
    """Deal the canvas's rows from ``top`` on, between blank margins of so many columns."""
    for column in range(width):
        source = simd.address(canvas, column * canvas.shape[1] + PAIRS + 2 * top)
        target = simd.address(dealt, (margin + column) * pitch)
        for i in range(pitch // PAIRS):
            pixels = simd.reinterpret(simd.load(source, 2 * hands * i, PAIRS), np.int16)
            simd.store(target, i * PAIRS, simd.reinterpret(simd.deal(pixels, hands), np.int8))
    for i in range((margin + width) * pitch, (2 * margin + width) * pitch, PAIRS):
        simd.store(dealt, i, simd.full(PAIRS, np.int8(0)))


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
def _squares(line: Any, column: int, offset: int) -> Any:
    """The squared differences in one column of a diagonal, which are 0 outside the query."""
    own, other, pitch, width = line
    if np.uint64(column) >= np.uint64(width):
        return simd.pair_squares(simd.load(own, 0, PAIRS) & 0)
    m = simd.load(other, column * pitch + offset, PAIRS)
    return simd.pair_squares(saturating_sub(simd.load(own, column * PAIRS, PAIRS), m))


@simd.inlined
def _sum_down(band: Any, half: int, hands: int) -> Any:
    """Each row plus the ``half`` rows on either side of it."""
    box = band
    if half >= 1:
        box = saturating_add(box, simd.neighbours(band, hands, 1))
        box = saturating_add(box, simd.neighbours(band, hands, -1))
    if half >= 2:
        box = saturating_add(box, simd.neighbours(band, hands, 2))
        box = saturating_add(box, simd.neighbours(band, hands, -2))
    return box


@simd.inlined
def _sum_rows(best: Any, counted: Any) -> int:
    sums = simd.full(BAND, np.int32(0))
    for column in range(len(best)):
        sums += simd.widen(simd.load(best, column * BAND, BAND), np.int32)
    return simd.total(simd.widen(sums & counted, np.int64))
