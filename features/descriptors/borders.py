"""Cuts off what collimation, a shutter or a scanner's lid leaves around a film."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.descriptors.icons import check_picture
from features.engine.methods import method
from features.engine.types import Picture, Vector

#: A row or column is blank if its standard deviation is at most this share of the picture's range.
BLANK = 0.02
#: Bands at the sides hide those above and below, and a frame may lie around both.
ROUNDS = 3
#: A cut that leaves less of the width or height has found a marker on a faint film.
LEAST = 1 / 8


@method()
def trim(picture: Picture) -> Picture:
    """The picture without the blank rows and columns at its edges, of whatever grey."""
    left, top, right, bottom = inside_borders(picture)
    inner = picture[top:bottom, left:right]
    return picture if inner.shape == picture.shape else inner.copy()


@method()
def film_frame(picture: Picture) -> Vector:
    """The part that ``trim`` keeps: left, top, right and bottom, as fractions of the picture."""
    return np.divide(inside_borders(picture), np.tile(picture.shape[::-1], 2), dtype=np.float32)


def inside_borders(picture: Picture) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, in pixels. A turned film or a negative keeps the same part."""
    check_picture(picture)
    pixels = np.ascontiguousarray(picture).view()
    pixels.flags.writeable = False  # Or the kernel would be compiled for both kinds of array.
    limit = (BLANK * (int(pixels.max()) - int(pixels.min()))) ** 2
    height, width = pixels.shape
    box = 0, 0, width, height
    for _ in range(ROUNDS):
        rows, columns = (np.flatnonzero(each > limit) for each in _variances(pixels, *box))
        if not len(rows) or not len(columns):
            break
        left, right = (box[0] + int(end) for end in (columns[0], columns[-1] + 1))
        top, bottom = (box[1] + int(end) for end in (rows[0], rows[-1] + 1))
        inner = left, top, right, bottom
        if inner == box or min((right - left) / width, (bottom - top) / height) < LEAST:
            break
        box = inner
    return box


@njit(nogil=True, cache=True)
def _variances(
    picture: Picture, left: int, top: int, right: int, bottom: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of each row and each column in the box. The sums are exact, so their order is no matter."""
    height, width = bottom - top, right - left
    # 32 bits hold the squares of 66,000 pixels in a line, and fit twice the lanes.
    sums, squares = np.zeros(width, np.uint32), np.zeros(width, np.uint32)
    rows = np.empty(height)
    for row in range(height):
        line, total, power = picture[top + row, left:right], np.uint32(0), np.uint32(0)
        for column in range(width):
            grey = np.uint32(line[column])
            total, power = np.uint32(total + grey), np.uint32(power + grey * grey)
            sums[column] += grey
            squares[column] += grey * grey
        rows[row] = power / width - (total / width) ** 2
    return rows, squares / height - (sums / height) ** 2
