"""Aligns a template with a picture in shift, rotation, scale and contrast, by Gauss-Newton.

Both are square arrays that stand for frames of area 1 (``boxes.frame``), centred on 0. A *pose*
(c, s, x, y) takes the template's point p to [[c, -s], [s, c]] p + (x, y) in the picture.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.regions.boxes import Floats, around, centres, sizes

UNMOVED = np.array([1.0, 0, 0, 0])
#: A step this small, in the template's pixels, ends the search.
SETTLED = 0.02
#: The damping of each step, as a share of the normal equations' diagonal.
DAMPING = 0.02
LONGEST_STEP = 0.1


def align(
    template: Floats, own: Floats, picture: Floats, other: Floats, starts: Floats, steps: int
) -> tuple[Floats, Floats]:
    """The best pose near each start, and its correlation. ``own`` and ``other`` are the frames."""
    poses = np.array(starts, np.float64, ndmin=2)
    arrays = _square(template), own, _square(picture), other
    return poses, _align(*arrays, poses, steps)


def warp(picture: NDArray[Any], other: Floats, pose: Floats, own: Floats, side: int) -> Floats:
    """The picture as the template's frame sees it. Its border continues outside."""
    out = np.empty((3, side, side), np.float32)
    _warp(_square(picture), other, pose, own, out)
    return np.asarray(out[0])


def carried(boxes: Floats, own: Floats, pose: Floats, other: Floats) -> Floats:
    """Where boxes of the template's frame lie in the picture's. They stay upright."""
    turn = complex(*pose[:2])
    moved = ((centres(boxes) - 0.5) * own) @ [1, 1j] * turn + complex(*pose[2:])
    centre = np.stack([moved.real, moved.imag], axis=-1) / other + 0.5
    return around(centre, sizes(boxes) * own * abs(turn) / other)


def halved(pictures: NDArray[Any]) -> NDArray[np.float32]:
    rows = np.add(pictures[..., ::2, :], pictures[..., 1::2, :], dtype=np.float32)
    return np.asarray((rows[..., ::2] + rows[..., 1::2]) / 4)


def _square(picture: NDArray[Any]) -> NDArray[np.float32]:
    """The kernels would read beyond the rows of any other."""
    if picture.shape != (len(picture), len(picture)):
        raise ValueError(f"Only square icons can be aligned, not one of shape {picture.shape}.")
    return np.array(picture, np.float32)


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _warp(picture: Any, other: Any, pose: Any, own: Any, out: Any) -> None:
    """``out`` takes the bilinear samples and their derivatives across and down the picture."""
    side, size = out.shape[1], len(picture)
    across, down, last = size / other[0], size / other[1], size - 1.001
    for row in range(side):
        y = ((row + 0.5) / side - 0.5) * own[1]
        for column in range(side):
            x = ((column + 0.5) / side - 0.5) * own[0]
            u = (pose[0] * x - pose[1] * y + pose[2]) * across + (size - 1) / 2
            v = (pose[1] * x + pose[0] * y + pose[3]) * down + (size - 1) / 2
            inside = 0 <= u <= last and 0 <= v <= last
            u, v = min(max(u, 0), last), min(max(v, 0), last)
            j, i = np.uintp(u), np.uintp(v)
            top, bottom = picture[i], picture[i + np.uintp(1)]
            upper, lower = top[j + np.uintp(1)] - top[j], bottom[j + np.uintp(1)] - bottom[j]
            above, below = top[j] + (u - j) * upper, bottom[j] + (u - j) * lower
            out[0, row, column] = above + (v - i) * (below - above)
            out[1, row, column] = (upper + (v - i) * (lower - upper)) * across * inside
            out[2, row, column] = (below - above) * down * inside


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _align(template: Any, own: Any, picture: Any, other: Any, poses: Any, steps: int) -> Any:
    """Each step regresses the template on the warped picture and its derivatives by the pose."""
    side = len(template)
    seen, terms = np.empty((3, side, side), np.float32), np.empty((6, side * side), np.float32)
    correlations = np.zeros(len(poses))
    for n in range(len(poses)):
        pose = poses[n].copy()
        for step in range(steps + 1):
            _warp(picture, other, pose, own, seen)
            moments = _moments(template, own, seen, terms)
            correlation = moments[4, 5] / np.sqrt(moments[4, 4] * moments[5, 5] + 1e-6)
            if step and correlation <= correlations[n]:
                break
            correlations[n] = correlation
            for at in range(len(pose)):  # An assignment between arrays is slow to compile.
                poses[n, at] = pose[at]
            solved = _solve(moments)
            length = np.abs(solved[:4]).max() / solved[4]
            if step == steps or solved[4] <= 0 or not length > SETTLED / side:
                break
            pose += solved[:4] / solved[4] * min(1, LONGEST_STEP / length)
    return correlations


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _moments(template: Any, own: Any, seen: Any, terms: Any) -> Any:
    """The scatter matrix of the four derivatives, the warped picture and the template."""
    side = len(template)
    for row in range(side):
        y = ((row + 0.5) / side - 0.5) * own[1]
        for column in range(side):
            x, at = ((column + 0.5) / side - 0.5) * own[0], row * side + column
            across, down = seen[1, row, column], seen[2, row, column]
            terms[0, at], terms[1, at] = across * x + down * y, down * x - across * y
            terms[2, at], terms[3, at] = across, down
            terms[4, at], terms[5, at] = seen[0, row, column], template[row, column]
    moments = np.empty((6, 6))
    for a in range(6):
        first, total = terms[a], np.float32(0)
        for at in range(len(first)):
            total += first[at]
        first -= total / np.float32(len(first))
        for b in range(a + 1):
            second, total = terms[b], np.float32(0)
            for at in range(len(first)):
                total += first[at] * second[at]
            moments[a, b] = moments[b, a] = total
    return moments


@njit(nogil=True, cache=True, error_model="numpy")
def _solve(moments: Any) -> Any:
    """The last column's regression on the others, by Gauss-Jordan: LAPACK costs more to call."""
    for a in range(5):
        moments[a, a] += DAMPING * moments[a, a] * (a < 4) + 1e-3
    for a in range(5):
        for b in range(5):
            factor = moments[b, a] / moments[a, a] * (a != b)
            for c in range(6):
                moments[b, c] -= factor * moments[a, c]
    return np.array([moments[a, 5] / moments[a, a] for a in range(5)])
