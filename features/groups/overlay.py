"""Lays one picture over another, in any pose, and measures how well their gradients agree."""

import numpy as np
import scipy  # It loads a subpackage at its first use. Those here would slow the server's start.
from numba import njit
from numpy.typing import NDArray

from features.descriptors.borders import trim
from features.descriptors.gradients import sobel
from features.descriptors.icons import scale, stretch
from features.distances.vectors import summing
from features.engine.types import Picture
from features.engine.values import Rows

Field = NDArray[np.float32]

#: The least correlation at half the icons' size.
COARSE = 0.75
#: This many poses are tried, if they fit this share as well as the best, until one is certain.
POSES, RIVAL, CERTAIN = 2, 0.85, 0.95
#: The sides at which pictures are laid over each other, and the least correlation at the last.
SIDES, SAME = (16, 32, 64), 0.94
#: Other overlays are tried only if the first correlates this well. They gain 0.06 at most.
PROMISING = 0.85
#: Burned-in text spoils a few of a picture's TILES x TILES tiles. If the whole correlates at least
#: MARKED, the worst eighth of them is left out, and the rest must correlate better by SPARED.
TILES, MARKED, SPARED = 8, 0.9, 0.02
#: An overlay is given up if it correlates less than this after half of its rounds.
HOPELESS = 0.4
#: It has settled when a step moves it by less than this many pixels.
SETTLED = 0.05
#: In grey levels per pixel. Steeper edges weigh hardly more, as many films share their outlines.
STEEP = 6
#: The most that an overlay may stretch a side, and shift it, as shares of its length.
STRETCH, SHIFT = 0.6, 0.3
UNMOVED = np.array([1.0, 0.0, 1.0, 0.0, 0.0])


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
            fits[pose + 8] = -fits[pose]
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


@summing
def overlay(one: Field, other: Field, warp: NDArray[np.float64], rounds: int) -> float:
    """sum(a b) / sqrt(sum(a a) sum(b b)) where ``one`` and the warped ``other`` overlap.

    ``warp`` holds the scale and the shift of each axis, about the centre and in lengths of the
    side, and then a small angle. Each round measures it, and then improves it in place by a step
    of Lucas and Kanade's.
    """
    fixed, changes = _linearised(one)
    moved, inside = np.empty_like(fixed), np.empty_like(fixed)
    normal, slope, step = np.zeros((5, 5)), np.zeros(5), np.zeros(5)
    gain, correlation = 1.0, 0.0
    for number in range(rounds):
        _warp(other, warp, moved, inside)
        ab, aa = _sum(fixed, moved, inside), _sum(fixed, fixed, inside)
        bb = _sum(moved, moved, inside)
        for k in range(5):
            change = changes[k]
            slope[k] = _sum(change, fixed, inside) - gain * _sum(change, moved, inside)
            for m in range(k + 1):
                normal[k, m] = normal[m, k] = _sum(change, changes[m], inside)
        if aa * bb == 0:
            return 0.0
        correlation, gain = ab / np.sqrt(aa * bb), np.sqrt(aa / bb)
        if 2 * number >= rounds and correlation < HOPELESS:
            break
        # Gauss-Seidel sweeps solve the normal equations, and stay finite if they are singular.
        step[:] = 0
        for _ in range(8):
            for k in range(5):
                rest = slope[k]
                for m in range(5):
                    rest -= normal[k, m] * step[m]
                step[k] += rest / (normal[k, k] + 1e-6)
        for k in range(5):
            warp[k] += step[k]
        stretch, shift = max(abs(warp[0] - 1), abs(warp[2] - 1)), max(abs(warp[1]), abs(warp[3]))
        if stretch > STRETCH or shift > SHIFT:
            return 0.0
        if np.abs(step).max() * len(one) < SETTLED:
            break
    return correlation


@summing
def _linearised(field: Field) -> tuple[Field, Field]:
    """The values within the field's edge, and how they change with each number of a warp."""
    columns, rows, _ = field.shape
    values = np.empty(2 * (columns - 2) * (rows - 2), np.float32)
    changes, at = np.empty((5, len(values)), np.float32), 0
    for i in range(1, columns - 1):
        u = np.float32((i - (columns - 1) / 2) / columns)
        for j in range(1, rows - 1):
            v = np.float32((j - (rows - 1) / 2) / rows)
            for c in range(2):
                dx = (field[i + 1, j, c] - field[i - 1, j, c]) * np.float32(columns / 2)
                dy = (field[i, j + 1, c] - field[i, j - 1, c]) * np.float32(rows / 2)
                values[at] = field[i, j, c]
                changes[0, at], changes[1, at] = dx * u, dx
                changes[2, at], changes[3, at] = dy * v, dy
                changes[4, at] = dy * u - dx * v
                at += 1
    return values, changes


@summing
def _warp(field: Field, warp: NDArray[np.float64], values: Field, inside: Field) -> None:
    """Fills in the warped field in the order of ``_linearised``, and 1 where it has a value."""
    columns, rows, _ = field.shape
    across, down, at = np.float32(-warp[4] * columns / rows), np.float32(warp[2]), 0
    for i in range(1, columns - 1):
        u, v = (i - (columns - 1) / 2) / columns, (1 - (rows - 1) / 2) / rows
        first_x = np.float32((columns - 1) / 2 + columns * (warp[0] * u + warp[1] - warp[4] * v))
        first_y = np.float32((rows - 1) / 2 + rows * (warp[2] * v + warp[3] + warp[4] * u))
        for j in range(rows - 2):
            x, y = first_x + np.float32(j) * across, first_y + np.float32(j) * down
            if 1 <= x < columns - 2 and 1 <= y < rows - 2:
                left, top = np.uint32(x), np.uint32(y)
                fx, fy = x - np.float32(left), y - np.float32(top)
                for c in range(2):
                    above, below = field[left, top, c], field[left, top + 1, c]
                    above += fx * (field[left + 1, top, c] - above)
                    below += fx * (field[left + 1, top + 1, c] - below)
                    values[at + c], inside[at + c] = above + fy * (below - above), 1
            else:
                values[at] = values[at + 1] = inside[at] = inside[at + 1] = 0
            at += 2


@summing
def _sum(first: Field, second: Field, weights: Field) -> float:
    total = np.float32(0)
    for at in range(len(first)):
        total += first[at] * second[at] * weights[at]
    return float(total)
