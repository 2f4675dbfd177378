"""Sobel gradients, the features of the gradient image distortion model."""

from typing import Annotated

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.descriptors.icons import WIDEST, check_picture
from features.engine.methods import Range, method
from features.engine.types import Gradients, Picture

#: Fills the columns that ``pad`` adds. No gradient has this value.
ABSENT = -128


@method(version=2)
def sobel(picture: Picture) -> Gradients:
    """Sobel / 8 as int8, columns x rows x 2: the horizontal derivative, then the vertical one.

    Columns come first because ``idm`` compares a column at a time. The picture continues past its
    border with its edge pixels.
    """
    check_picture(picture)
    return np.rint(derivatives(picture.copy())).clip(-127, 127).T.astype(np.int8, order="C")


@method(version=2)
def pad(gradients: Gradients, *, ratio: Annotated[float, Range(1, 4)] = WIDEST) -> Gradients:
    """Gradients of any width in an array ``ratio`` times as wide as high, so that they stack.

    The added columns hold -128, from which ``idm`` sees the true width. Gradients that are wider
    still lose evenly spaced columns.
    """
    columns, rows, channels = gradients.shape
    padded = np.full((round(rows * ratio), rows, channels), ABSENT, np.int8)
    width = min(columns, len(padded))
    padded[:width] = gradients[np.arange(width) * columns // width]
    return padded


@njit(nogil=True, cache=True)
def derivatives(picture: Picture) -> NDArray[np.float32]:
    """Sobel / 8, unrounded: grey values per pixel."""
    rows, columns = picture.shape
    out = np.empty((2, rows, columns), np.float32)
    for row in range(rows):
        above, here, below = picture[max(row - 1, 0)], picture[row], picture[min(row + 1, rows - 1)]
        for column in range(columns):
            left, right = max(column - 1, 0), min(column + 1, columns - 1)
            falling = np.int32(below[right]) - np.int32(above[left])
            rising = np.int32(above[right]) - np.int32(below[left])
            across = np.int32(here[right]) - np.int32(here[left])
            down = np.int32(below[column]) - np.int32(above[column])
            out[0, row, column] = (falling + rising + 2 * across) / 8
            out[1, row, column] = (falling - rising + 2 * down) / 8
    return out
