"""Finds the images that show one exposure, though cropped, rescaled, turned, mirrored or inverted.

Neighbours in the space are only suspects, since two films of one patient are neighbours too. A pair
is a duplicate if their gradients agree once one is laid over the other: first those of their
icons, and then those of the pictures, in which a follow-up film's ribs and vessels have moved.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # It loads a subpackage at its first use. Those here would slow the server's start.
from numba import njit
from numpy.typing import NDArray

from features.descriptors.borders import trim
from features.descriptors.gradients import sobel
from features.descriptors.icons import scale, stretch
from features.engine.types import Picture
from features.engine.values import References, Rows
from features.groups.space import LISTED, Space
from features.parallel import spread

Field = NDArray[np.float32]
#: Two rows that show one exposure, and their agreement.
Match = tuple[int, int, float]

#: Each image is compared with all its listed neighbours, unless that makes more comparisons than
#: this. It is compared with the fewest in any case.
COMPARISONS, FEWEST = 500_000, 4
#: The least correlation at half the icons' size, and at their full size.
COARSE, LIKELY = 0.75, 0.88
#: This many poses are tried, if they fit this share as well as the best, until one is certain.
POSES, RIVAL, CERTAIN = 2, 0.85, 0.95
#: The sides at which pictures are laid over each other, and the least correlation at the last.
SIDES, SAME = (16, 32, 64), 0.94
#: Other overlays are tried only if the first correlates this well. They gain 0.06 at most.
PROMISING = 0.85
#: Burned-in text spoils a few of a picture's TILES x TILES tiles. If the whole correlates at least
#: MARKED, the worst eighth of them is left out, and the rest must correlate better by SPARED.
TILES, MARKED, SPARED = 8, 0.9, 0.02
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
UNMOVED = np.array([1.0, 0.0, 1.0, 0.0, 0.0])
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
    rows = np.arange(len(space))
    pairs = pairs_of(rows, space.neighbours[:, : compared_with(len(space)) + 1])
    return [np.array(sorted(own)) for own in sets_of(matches(pairs, gradients, picture, progress))]


def compared_with(count: int) -> int:
    """The neighbours that each of this many images is compared with."""
    return min(LISTED, max(FEWEST, COMPARISONS // count))


def pairs_of(rows: Rows, near: Rows) -> Rows:
    """Each row with each of its neighbours in ``near``, every pair once."""
    own, count = rows[:, None], max(rows.max(), near.max()) + 1
    keys = np.unique((np.minimum(own, near) * count + np.maximum(own, near))[own != near])
    return np.column_stack(np.divmod(keys, count))


def matches(
    pairs: Rows,
    gradients: References[Any],
    picture: Callable[[int], Picture | None],
    progress: Callable[[int, int, str], None],
) -> list[Match]:
    """Enough of the pairs that show one exposure to connect all of them, with their agreement."""
    scores, poses = np.zeros(len(pairs)), np.zeros(len(pairs), np.intp)

    def compare(start: int) -> None:
        some = slice(start, start + BLOCK)
        scores[some], poses[some] = agreements(*(gradients[rows] for rows in pairs[some].T))

    for done in range(0, len(pairs), REPORTED):
        progress(done, len(pairs), "Comparing icons")
        spread(compare, range(done, min(done + REPORTED, len(pairs)), BLOCK))
    likely = np.argsort(-scores, kind="stable")[: (scores >= LIKELY).sum()]
    sets, tried, found = (
        scipy.cluster.hierarchy.DisjointSet(np.unique(pairs[likely]).tolist()),
        Counter[int](),
        [],
    )
    for done, at in enumerate(likely):
        progress(done, len(likely), "Comparing pictures")
        first, second = pairs[at].tolist()
        if sets.connected(first, second) or min(tried[first], tried[second]) >= TRIES:
            continue
        tried.update([first, second])
        one, other = picture(first), picture(second)
        if one is None or other is None:
            continue
        if (agreement := close_agreement(one, posed(other, poses[at]))) >= SAME:
            sets.merge(first, second)
            found.append((first, second, agreement))
    return found


def sets_of(found: list[Match]) -> list[list[int]]:
    sets = scipy.cluster.hierarchy.DisjointSet(row for match in found for row in match[:2])
    for first, second, _ in found:
        sets.merge(first, second)
    return sorted(map(sorted, sets.subsets()))


def posed(picture: Picture, pose: int) -> Picture:
    """By the bits of ``pose``: transposed, then mirrored, upside down, and as a negative."""
    moved = picture.T if pose & 1 else picture
    moved = np.ascontiguousarray(moved[:: -1 if pose & 4 else 1, :: -1 if pose & 2 else 1])
    return 255 - moved if pose & 8 else moved


def close_agreement(first: Picture, second: Picture) -> float:
    """The correlation of two pictures' fine gradients under the best overlay."""
    # A picture has only noise to compare at a side that it does not exceed by half.
    size, best = min(max(first.shape), max(second.shape)), 0.0
    sides = SIDES if size >= 1.5 * SIDES[-1] else SIDES[:-1]
    # Trimming helps where a border was cropped off, but may cut one picture more than the other.
    trimmed = trim(first), trim(second)
    whole = trimmed[0].shape == first.shape and trimmed[1].shape == second.shape
    for pictures in [trimmed] if whole else [trimmed, (first, second)]:
        fields = [[_fields(sobel(stretch(scale(p, size=s))))[0] for s in sides] for p in pictures]
        for ones, others in fields, fields[::-1]:
            warp = UNMOVED.copy()
            *_, score = (overlay(a, b, warp, 12) for a, b in zip(ones, others, strict=True))
            if MARKED <= score < SAME and sides == SIDES:
                score = max(score, _without_marks(ones[-1], others[-1], warp) - SPARED)
            if not PROMISING <= (best := max(best, score)) < SAME:
                return best
    return best


def _without_marks(one: Field, other: Field, warp: NDArray[np.float64]) -> float:
    """The correlation of ``overlay``, without the eighth of the tiles that differ most."""
    side, centre = len(one), (len(one) - 1) / 2
    u, v = np.indices((side, side)) - centre
    places = centre + np.array([warp[0] * u - warp[4] * v, warp[2] * v + warp[4] * u])
    places += side * warp[[1, 3], None, None]
    inside = ((places >= 1) & (places < side - 2)).all(axis=0)
    channels = np.moveaxis(other, -1, 0)
    warped = np.dstack([scipy.ndimage.map_coordinates(c, places, order=1) for c in channels])
    products = np.array([one * warped, one * one, warped * warped]).sum(axis=-1) * inside
    tiles = products.reshape(3, TILES, side // TILES, TILES, -1).sum(axis=(2, 4)).reshape(3, -1)
    worst_first = np.argsort(2 * tiles[0] - tiles[1] - tiles[2])
    ab, aa, bb = tiles[:, worst_first[TILES**2 // 8 :]].sum(axis=1)
    return float(ab / (np.sqrt(aa * bb) or 1))


@njit(nogil=True, cache=True)
def agreements(
    first: NDArray[np.int8], second: NDArray[np.int8]
) -> tuple[NDArray[np.float64], Rows]:
    """Each pair's correlation under the best overlay, and the pose of the second that gives it.

    The correlation is 0 if they differ even at half size. Gradients must be square.
    """
    found, poses = np.zeros(len(first)), np.zeros(len(first), np.intp)
    for pair in range(len(first)):
        fields, others = _fields(first[pair]), _fields(second[pair])
        # Only the poses that agree best at a quarter of the size are worth an overlay.
        coarse, other_coarse, fits = _halved(fields[1]), _halved(others[1]), np.empty(16)
        for pose in range(8):
            fits[pose] = (coarse * _posed(other_coarse, pose)).sum()
        fits[8:] = -fits[:8]
        for pose in np.argsort(-fits)[:POSES]:
            if fits[pose] < RIVAL * fits.max() or found[pair] >= CERTAIN:
                break
            one, one_half = fields
            other, other_half = _posed(others[0], pose), _posed(others[1], pose)
            # It works better from the whole picture to the cropped one, and either may be that.
            for _ in range(2):
                warp = UNMOVED.copy()
                if overlay(one_half, other_half, warp, 12) >= COARSE:
                    score = overlay(one, other, warp, 8)
                    if score > found[pair]:
                        found[pair], poses[pair] = score, pose
                if found[pair] >= CERTAIN:
                    break
                one, one_half, other, other_half = other, other_half, one, one_half
    return found, poses


@njit(nogil=True, cache=True)
def _posed(field: Field, pose: int) -> Field:
    """The field of the picture that ``posed`` gives."""
    moved, last, sign = np.empty_like(field), len(field) - 1, -1 if pose & 8 else 1
    for i in range(last + 1):
        for j in range(last + 1):
            x, y = last - i if pose & 2 else i, last - j if pose & 4 else j
            across, down = field[x, y, 0], field[x, y, 1]
            if pose & 1:
                across, down = field[y, x, 1], field[y, x, 0]
            moved[i, j, 0] = -sign * across if pose & 2 else sign * across
            moved[i, j, 1] = -sign * down if pose & 4 else sign * down
    return moved


@njit(nogil=True, cache=True)
def _halved(field: Field) -> Field:
    """The sums over blocks of 2 x 2."""
    columns, rows, _ = field.shape
    half = np.zeros(((columns + 1) // 2, (rows + 1) // 2, 2), np.float32)
    for i in range(columns):
        for j in range(rows):
            for channel in range(2):
                half[i // 2, j // 2, channel] += field[i, j, channel]
    return half


@njit(nogil=True, cache=True)
def _fields(gradients: NDArray[np.int8]) -> tuple[Field, Field]:
    """g / (|g| + STEEP), and its sums over blocks of 2 x 2."""
    columns, rows, _ = gradients.shape
    whole = np.empty((columns, rows, 2), np.float32)
    for i in range(columns):
        for j in range(rows):
            across, down = np.float32(gradients[i, j, 0]), np.float32(gradients[i, j, 1])
            weight = np.float32(1) / (np.sqrt(across * across + down * down) + np.float32(STEEP))
            for channel in range(2):
                whole[i, j, channel] = weight * gradients[i, j, channel]
    return whole, _halved(whole)


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def overlay(one: Field, other: Field, warp: NDArray[np.float64], rounds: int) -> float:
    """sum(a b) / sqrt(sum(a a) sum(b b)) where ``one`` and the warped ``other`` overlap.

    ``warp`` holds the scale and the shift of each axis, about the centre and in lengths of the
    side, and then a small angle. Each round measures it, and then improves it in place by a step
    of Lucas and Kanade's.
    """
    columns, rows, _ = one.shape
    normal, slope, step = np.zeros((5, 5)), np.zeros(5), np.zeros(5)
    gain, correlation = 1.0, 0.0
    for number in range(rounds):
        normal[:], slope[:], step[:] = 0, 0, 0
        ab = aa = bb = 0.0
        for i in range(1, columns - 1):
            u = (i - (columns - 1) / 2) / columns
            for j in range(1, rows - 1):
                v = (j - (rows - 1) / 2) / rows
                x = (columns - 1) / 2 + columns * (warp[0] * u + warp[1] - warp[4] * v)
                y = (rows - 1) / 2 + rows * (warp[2] * v + warp[3] + warp[4] * u)
                if not (1 <= x < columns - 2 and 1 <= y < rows - 2):
                    continue
                left, top = int(x), int(y)
                fx, fy = x - left, y - top
                for c in range(2):
                    above = (1 - fx) * other[left, top, c] + fx * other[left + 1, top, c]
                    below = (1 - fx) * other[left, top + 1, c] + fx * other[left + 1, top + 1, c]
                    a, b = one[i, j, c], above + fy * (below - above)
                    ab, aa, bb = ab + a * b, aa + a * a, bb + b * b
                    dx = (one[i + 1, j, c] - one[i - 1, j, c]) * columns / 2
                    dy = (one[i, j + 1, c] - one[i, j - 1, c]) * rows / 2
                    change = dx * u, dx, dy * v, dy, dy * u - dx * v
                    for k in range(5):
                        slope[k] += change[k] * (a - gain * b)
                        for m in range(k + 1):
                            normal[k, m] += change[k] * change[m]
        if aa * bb == 0:
            return 0.0
        correlation, gain = ab / np.sqrt(aa * bb), np.sqrt(aa / bb)
        if 2 * number >= rounds and correlation < HOPELESS:
            break
        # Gauss-Seidel sweeps solve the normal equations, and stay finite if they are singular.
        for sweep in range(40):
            k, rest = sweep % 5, slope[sweep % 5]
            for m in range(5):
                rest -= normal[max(k, m), min(k, m)] * step[m]
            step[k] += rest / (normal[k, k] + 1e-6)
        for k in range(5):
            warp[k] += step[k]
        stretch, shift = max(abs(warp[0] - 1), abs(warp[2] - 1)), max(abs(warp[1]), abs(warp[3]))
        if stretch > STRETCH or shift > SHIFT:
            return 0.0
        if np.abs(step).max() * columns < SETTLED:
            break
    return correlation
