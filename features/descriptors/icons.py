"""Icons: the small pictures that appearance is compared on."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from features.engine.methods import Range, method
from features.engine.types import Picture, Scalar

#: The limits of width over height for an icon that keeps its aspect.
NARROWEST, WIDEST = 0.25, 2.0


def check_picture(picture: NDArray[Any]) -> None:
    if picture.dtype != np.uint8 or picture.ndim != 2 or not picture.size:
        raise ValueError(
            f"A picture is uint8, rows x columns, not {picture.dtype} of shape {picture.shape}."
        )


@method(caption=lambda size, keep_aspect: f"{'X' if keep_aspect else size}x{size}")
def scale(
    picture: Picture, *, size: Annotated[int, Range(4, 320)] = 32, keep_aspect: bool = False
) -> Picture:
    """An icon of ``size`` rows and columns, by a box filter.

    With ``keep_aspect`` the width follows the picture's, from a quarter of ``size`` to twice it.
    """
    check_picture(picture)
    rows, columns = picture.shape
    ratio = min(max(columns / rows, NARROWEST), WIDEST) if keep_aspect else 1
    icon = Image.fromarray(picture).resize((round(size * ratio), size), Image.Resampling.BOX)
    return np.asarray(icon)


@method()
def stretch(picture: Picture) -> Picture:
    """The picture with its grey values spread over 0 to 255. A flat picture becomes black."""
    check_picture(picture)
    low, high = int(picture.min()), int(picture.max())
    return np.rint((picture - low) * (255 / max(high - low, 1))).astype(np.uint8)


@method()
def aspect(picture: Picture) -> Scalar:
    """The logarithm of width over height."""
    check_picture(picture)
    rows, columns = picture.shape
    return np.array([np.log(columns / rows)], np.float32)
