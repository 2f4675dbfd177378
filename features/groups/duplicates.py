"""Finds the images that show one exposure, though cropped, rescaled or compressed differently.

Neighbours in the space are only suspects, since two films of one patient are neighbours too. A pair
is a duplicate if their gradients agree once one is laid over the other: first those of their
icons, and then those of the pictures, in which a follow-up film's ribs and vessels have moved.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from features.descriptors.borders import trim
from features.descriptors.gradients import sobel
from features.descriptors.icons import scale, stretch
from features.engine.types import Picture
from features.engine.values import References, Rows
from features.groups.space import Space
from features.parallel import spread

Field = NDArray[np.float32]

#: Each image is compared with all its listed neighbours, unless that makes more comparisons than
#: this. It is compared with the fewest in any case.
COMPARISONS, FEWEST = 500_000, 4
#: The least correlation at half the icons' size, and at their full size.
COARSE, LIKELY = 0.8, 0.93
#: The sides at which pictures are laid over each other, and the least correlation at the last.
SIDES, SAME = (16, 32, 64), 0.93
#: A pair's pictures are not compared if both have been compared with this many others.
TRIES = 2
#: An overlay is given up if it correlates less than this after half of its rounds.
HOPELESS = 0.4
#: It has settled when a step moves it by less than this many pixels.
SETTLED = 0.05
#: In grey levels per pixel. Steeper edges weigh hardly more, as many films share their outlines.
STEEP = 6
#: The most that an overlay may stretch a side, and shift it, as shares of its length.
STRETCH, SHIFT = 0.6, 0.3
#: A thread takes this many pairs at a time, and progress is reported after this many.
BLOCK, REPORTED = 256, 16384


def duplicates(
    space: Space,
    gradients: References[Any],
    picture: Callable[[int], Picture | None],
    progress: Callable[[int, int, str], None] = lambda done, total, stage: None,
) -> list[Rows]:
    """The sets of two or more rows that show one exposure.

    ``gradients`` are those of ``sobel``. ``picture`` gives a row's thumbnail, unless it is lost.
    """
    count = len(space)
    near = space.neighbours[:, : max(FEWEST, COMPARISONS // count) + 1]
    own = np.arange(count)[:, None]
    keys = np.unique((np.minimum(own, near) * count + np.maximum(own, near))[own != near])
    pairs, scores = np.column_stack(np.divmod(keys, count)), np.zeros(len(keys))

    def compare(start: int) -> None:
        first, second = pairs[start : start + BLOCK].T
        scores[start : start + BLOCK] = agreements(gradients[first], gradients[second])

    for done in range(0, len(pairs), REPORTED):
        progress(done, len(pairs), "Comparing icons")
        spread(compare, range(done, min(done + REPORTED, len(pairs)), BLOCK))
    likely = pairs[np.argsort(-scores, kind="stable")[: (scores >= LIKELY).sum()]].tolist()
    sets, tried = DisjointSet(np.unique(likely).tolist()), Counter[int]()
    for done, (first, second) in enumerate(likely):
        progress(done, len(likely), "Comparing pictures")
        if sets.connected(first, second) or min(tried[first], tried[second]) >= TRIES:
            continue
        tried.update([first, second])
        one, other = picture(first), picture(second)
        if one is not None and other is not None and close_agreement(one, other) >= SAME:
            sets.merge(first, second)
    return [np.array(rows) for rows in sorted(map(sorted, sets.subsets())) if len(rows) > 1]


def close_agreement(first: Picture, second: Picture) -> float:
    """The correlation of two pictures' fine gradients under the best overlay."""
    # A picture has only noise to compare at a side that it does not exceed by half.
    size, best = min(max(first.shape), max(second.shape)), 0.0
    sides = SIDES if size >= 1.5 * SIDES[-1] else SIDES[:-1]
    # Trimming helps where a border was cropped off, but may cut one picture more than the other.
    for pictures in (trim(first), trim(second)), (first, second):
        fields = [[_fields(sobel(stretch(scale(p, size=s))))[0] for s in sides] for p in pictures]
        for ones, others in fields, fields[::-1]:
            warp = np.array([1.0, 0.0, 1.0, 0.0])
            scores = [overlay(a, b, warp, 12) for a, b in zip(ones, others, strict=True)]
            if (best := max(best, scores[-1])) >= SAME:
                return best
    return best


@njit(nogil=True, cache=True)
def agreements(first: NDArray[np.int8], second: NDArray[np.int8]) -> NDArray[np.float64]:
    """Each pair's correlation under the best overlay, or 0 if they differ even at half size."""
    found = np.zeros(len(first))
    for pair in range(len(first)):
        one, one_half = _fields(first[pair])
        other, other_half = _fields(second[pair])
        # It works better from the whole picture to the cropped one, and either may be that.
        for _ in range(2):
            warp = np.array([1.0, 0.0, 1.0, 0.0])
            if overlay(one_half, other_half, warp, 12) >= COARSE:
                found[pair] = max(found[pair], overlay(one, other, warp, 8))
            if found[pair] >= LIKELY:
                break
            one, one_half, other, other_half = other, other_half, one, one_half
    return found


@njit(nogil=True, cache=True)
def _fields(gradients: NDArray[np.int8]) -> tuple[Field, Field]:
    """g / (|g| + STEEP), and its sums over blocks of 2 x 2."""
    columns, rows, _ = gradients.shape
    whole = np.empty((columns, rows, 2), np.float32)
    half = np.zeros(((columns + 1) // 2, (rows + 1) // 2, 2), np.float32)
    for i in range(columns):
        for j in range(rows):
            across, down = np.float32(gradients[i, j, 0]), np.float32(gradients[i, j, 1])
            weight = np.float32(1) / (np.sqrt(across * across + down * down) + np.float32(STEEP))
            for channel in range(2):
                whole[i, j, channel] = weight * gradients[i, j, channel]
                half[i // 2, j // 2, channel] += whole[i, j, channel]
    return whole, half


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def overlay(one: Field, other: Field, warp: NDArray[np.float64], rounds: int) -> float:
    """sum(a b) / sqrt(sum(a a) sum(b b)) where ``one`` and the warped ``other`` overlap.

    ``warp`` holds the scale and the shift of each axis, about the centre and in lengths of the
    side. Each round measures it, and then improves it in place by a step of Lucas and Kanade's.
    """
    columns, rows, _ = one.shape
    normal, slope, step = np.zeros((4, 4)), np.zeros(4), np.zeros(4)
    gain, correlation = 1.0, 0.0
    for number in range(rounds):
        normal[:], slope[:], step[:] = 0, 0, 0
        ab = aa = bb = 0.0
        for i in range(1, columns - 1):
            u = (i - (columns - 1) / 2) / columns
            x = (columns - 1) / 2 + columns * (warp[0] * u + warp[1])
            if not 1 <= x < columns - 2:
                continue
            left, right = other[int(x)], other[int(x) + 1]
            fx = x - int(x)
            for j in range(1, rows - 1):
                v = (j - (rows - 1) / 2) / rows
                y = (rows - 1) / 2 + rows * (warp[2] * v + warp[3])
                if not 1 <= y < rows - 2:
                    continue
                top, fy = int(y), y - int(y)
                for c in range(2):
                    above = left[top, c] + fx * (right[top, c] - left[top, c])
                    below = left[top + 1, c] + fx * (right[top + 1, c] - left[top + 1, c])
                    a, b = one[i, j, c], above + fy * (below - above)
                    ab, aa, bb = ab + a * b, aa + a * a, bb + b * b
                    dx = (one[i + 1, j, c] - one[i - 1, j, c]) * columns / 2
                    dy = (one[i, j + 1, c] - one[i, j - 1, c]) * rows / 2
                    change = dx * u, dx, dy * v, dy
                    for k in range(4):
                        slope[k] += change[k] * (a - gain * b)
                        for m in range(4):
                            normal[k, m] += change[k] * change[m]
        if aa * bb == 0:
            return 0.0
        correlation, gain = ab / np.sqrt(aa * bb), np.sqrt(aa / bb)
        if 2 * number >= rounds and correlation < HOPELESS:
            break
        # Gauss-Seidel sweeps solve the normal equations, and stay finite if they are singular.
        for sweep in range(32):
            k, rest = sweep % 4, slope[sweep % 4]
            for m in range(4):
                rest -= normal[k, m] * step[m]
            step[k] += rest / (normal[k, k] + 1e-6)
        for k in range(4):
            warp[k] += step[k]
        stretch, shift = max(abs(warp[0] - 1), abs(warp[2] - 1)), max(abs(warp[1]), abs(warp[3]))
        if stretch > STRETCH or shift > SHIFT:
            return 0.0
        if np.abs(step).max() * columns < SETTLED:
            break
    return correlation
