"""The tangent subspace of a picture (Dahmen et al. 2000, section 4)."""

from typing import Literal

import numpy as np
from numba import njit

from features.descriptors.gradients import derivatives
from features.descriptors.icons import check_picture
from features.engine.methods import method
from features.engine.types import Picture, Tangents, Vector

Seventh = Literal["brightness", "thickness"]

COUNT = 7
#: A vector that keeps less than this share of its energy lies in the span of those before it.
DEPENDENT = 1e-6


@method()
def tangents(picture: Picture, *, seventh: Seventh = "brightness") -> Tangents:
    """Seven orthonormal tangent images, float32, 7 x rows x columns.

    They span two translations, rotation, scaling, two axis deformations, and brightness or line
    thickness. One that adds nothing to those before it is zero: a flat picture has brightness only.
    """
    check_picture(picture)
    basis = np.empty((COUNT, picture.size), np.float32)
    write_tangents(picture.copy(), seventh == "thickness", basis)
    orthonormalise(basis, 0)
    return basis.reshape(COUNT, *picture.shape)


@njit(nogil=True, cache=True)
def write_tangents(picture: Picture, thickness: bool, out: Tangents) -> None:
    """Set ``out``, 7 x pixels, to the derivative of the picture under each transformation."""
    rows, columns = picture.shape
    gradients = derivatives(picture)
    for row in range(rows):
        v = np.float32(row - (rows - 1) / 2)
        for column in range(columns):
            u = np.float32(column) - np.float32((columns - 1) / 2)
            gx, gy = gradients[0, row, column], gradients[1, row, column]
            pixel = np.uintp(row * columns + column)
            out[0, pixel] = gx
            out[1, pixel] = gy
            out[2, pixel] = v * gx - u * gy
            out[3, pixel] = u * gx + v * gy
            out[4, pixel] = u * gx - v * gy
            out[5, pixel] = v * gx + u * gy
            out[6, pixel] = gx * gx + gy * gy if thickness else np.float32(1)


@njit(nogil=True, cache=True)
def orthonormalise(vectors: Tangents, start: int) -> None:
    """Gram-Schmidt in place, given that the rows before ``start`` are orthonormal or zero."""
    for index in range(start, len(vectors)):
        vector = vectors[index]
        before = _dot(vector, vector)
        remove_span(vector, vectors[:index])
        after = _dot(vector, vector)
        factor = np.float32(1 / np.sqrt(after) if after > DEPENDENT * before else 0)
        for i in range(len(vector)):
            vector[i] *= factor


@njit(nogil=True, cache=True, fastmath={"contract"})
def remove_span(vector: Vector, units: Tangents) -> None:
    """Subtract from a vector its projection on orthonormal ones."""
    for index in range(len(units)):
        unit = units[index]
        along = _dot(vector, unit)
        for i in range(len(vector)):
            vector[i] -= along * unit[i]


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _dot(left: Vector, right: Vector) -> np.float32:
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return total
