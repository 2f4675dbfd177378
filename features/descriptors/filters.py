"""General picture filters, for the network builder."""

from typing import Annotated

import numpy as np

from features.descriptors.icons import check_picture
from features.engine.methods import Range, method
from features.engine.types import Picture

Sigma = Annotated[float, Range(0, 32)]
Quantile = Annotated[float, Range(0, 1)]


@method()
def gaussian(picture: Picture, *, sigma: Sigma = 1.0) -> Picture:
    """The picture blurred by a Gaussian of ``sigma`` pixels."""
    from scipy.ndimage import gaussian_filter

    check_picture(picture)
    blurred = gaussian_filter(picture.astype(np.float32), sigma, mode="nearest")
    return np.asarray(np.rint(blurred), np.uint8)


@method()
def equalise(picture: Picture) -> Picture:
    """The picture with its grey values made equally frequent."""
    from skimage.exposure import equalize_hist

    check_picture(picture)
    return np.asarray(np.rint(255 * equalize_hist(picture)), np.uint8)


@method()
def canny(
    picture: Picture, *, sigma: Sigma = 2.5, low: Quantile = 0.5, high: Quantile = 0.9
) -> Picture:
    """Canny's edges, white on black. ``low`` and ``high`` are quantiles of the gradient."""
    from skimage import feature

    check_picture(picture)
    if low > high:
        raise ValueError(f"low ({low:g}) must not be above high ({high:g}).")
    edges = feature.canny(picture, sigma, low, high, use_quantiles=True, mode="nearest")
    return np.asarray(255 * edges, np.uint8)
