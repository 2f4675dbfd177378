"""A sample's arrays as the rows of one matrix, which is how every fit reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The most values of a feature that is fitted. A full sample of them takes 1 GB.
MOST_VALUES = 256 * 256


def as_matrix(arrays: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
    """A fresh matrix with a row per array, and 0 x 0 for none."""
    shapes = sorted({array.shape for array in arrays})
    if len(shapes) > 1:
        raise ValueError(
            f"A fit needs features of one shape, not {shapes[0]} and {shapes[1]}. "
            "Scale the pictures to one size first."
        )
    if not shapes:
        return np.empty((0, 0), np.float32)
    if arrays[0].size > MOST_VALUES:
        raise ValueError(
            f"A fit takes features of up to {MOST_VALUES:,} values, not {arrays[0].size:,}. "
            "Scale the pictures down first."
        )
    return np.array(arrays, np.float32).reshape(len(arrays), -1)


def check_fitted(feature: NDArray[Any], shape: tuple[int, ...]) -> None:
    if feature.shape != shape:
        raise ValueError(f"The feature has shape {feature.shape}, but the fit is for {shape}.")
