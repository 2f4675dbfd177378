"""The tangent subspace of a picture (Dahmen et al. 2000, section 4)."""

from typing import Literal

import numpy as np
from numba import njit

from features.descriptors.gradients import derivatives
from features.descriptors.icons import check_picture
from features.engine.methods import method
from features.engine.types import Picture, Tangents

Seventh = Literal["brightness", "thickness"]

COUNT = 7
#: A vector that keeps less than this share of its energy lies in the span of those before it.
DEPENDENT = 1e-8


@method()
def tangents(picture: Picture, *, seventh: Seventh = "brightness") -> Tangents:
    """Seven orthonormal tangent images, float32, 7 x rows x columns.

    They span two translations, rotation, scaling, two axis deformations, and brightness or line
    thickness. One that adds nothing to those before it is zero: a flat picture has brightness only.
    """
    check_picture(picture)
    basis = tangent_vectors(picture.copy(), seventh == "thickness")
    orthonormalise(basis, 0)
    return basis.reshape(COUNT, *picture.shape)


@njit(nogil=True, cache=True)
def tangent_vectors(picture: Picture, thickness: bool) -> Tangents:
    """The derivative of the picture under each transformation, 7 x pixels."""
    rows, columns = picture.shape
    gradients = derivatives(picture)
    out = np.empty((COUNT, rows * columns), np.float32)
    for row in range(rows):
        v = np.float32(row - (rows - 1) / 2)
        for column in range(columns):
            u = np.float32(column - (columns - 1) / 2)
            gx, gy = gradients[0, row, column], gradients[1, row, column]
            pixel = row * columns + column
            out[0, pixel] = gx
            out[1, pixel] = gy
            out[2, pixel] = v * gx - u * gy
            out[3, pixel] = u * gx + v * gy
            out[4, pixel] = u * gx - v * gy
            out[5, pixel] = v * gx + u * gy
            out[6, pixel] = gx * gx + gy * gy if thickness else 1
    return out


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def orthonormalise(vectors: Tangents, start: int) -> None:
    """Gram-Schmidt in place, given that the rows before ``start`` are orthonormal or zero."""
    for index in range(start, len(vectors)):
        vector = vectors[index]
        before = after = np.float32(0)
        for i in range(len(vector)):
            before += vector[i] * vector[i]
        for earlier in range(index):
            unit = vectors[earlier]
            along = np.float32(0)
            for i in range(len(vector)):
                along += vector[i] * unit[i]
            for i in range(len(vector)):
                vector[i] -= along * unit[i]
        for i in range(len(vector)):
            after += vector[i] * vector[i]
        factor = np.float32(after**-0.5 if after > DEPENDENT * before else 0)
        for i in range(len(vector)):
            vector[i] *= factor
