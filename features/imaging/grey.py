"""From stored values of any depth to 256 grey levels."""

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.parallel import cores, spread

Stored = NDArray[Any]
Values = NDArray[np.float64]
Curve = Callable[[Values], Values]
"""Maps values to brightness: 0 is black, 1 is white, and anything beyond is clipped."""

Mask = NDArray[np.bool_]


class Shutter(NamedTuple):
    hidden: Mask
    brightness: float


Renderer = Callable[[Stored, Curve, tuple[int, int] | None, Shutter | None], Stored]
"""Takes stored values, their curve, their padding and their shutter, as ``render`` does."""

KERNELS = "features.imaging.kernels"
_FRINGE = 4  # The longer wavelet of JPEG 2000 reaches this many pixels of any level.
_BAND_PIXELS = 1 << 16  # NumPy widens indices to 64 bits; a band of them stays in the cache.


def loaded_kernels() -> ModuleType | None:
    """Loading KERNELS takes longer than they save on a few files, so it is left to long runs."""
    return sys.modules.get(KERNELS)


def ramp(low: float, high: float) -> Curve:
    """Black at ``low`` and white at ``high``; a threshold if they are equal."""
    if low == high:
        return lambda values: (values > low).astype(np.float64)
    return lambda values: (values - low) / (high - low)


def inverse(curve: Curve) -> Curve:
    return lambda values: 1 - curve(values)


def picture_values(
    stored: Stored, padding: tuple[int, int] | None, shutter: Shutter | None
) -> Stored:
    """The values that belong to the picture, in one row."""
    stored = stored.ravel() if shutter is None else stored[~shutter.hidden]
    if stored.dtype.kind == "f":
        stored = stored[np.isfinite(stored)]
    return stored if padding is None else stored[~_within(stored, padding)]


def with_fringe(
    stored: Stored, padding: tuple[int, int] | None, shutter: Shutter | None
) -> Shutter | None:
    """Hides the padding and the shutter, and the pixels into which a wavelet has mixed them."""
    hidden = np.zeros(stored.shape, bool) if padding is None else _within(stored, padding)
    if shutter:
        hidden |= shutter.hidden
    if not hidden.any():
        return None
    for _ in range(_FRINGE):
        for lines in hidden, hidden.T:
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return Shutter(hidden, 0)


def grey_levels(
    values: Stored, curve: Curve, padding: tuple[int, int] | None = None, white: int = 255
) -> Stored:
    """The curve, evaluated at each value. Padding and NaN are black."""
    with np.errstate(all="ignore"):
        brightness = np.nan_to_num(curve(values.astype(np.float64))).clip(0, 1)
    # The nudge settles exact halves, so that a picture and its inverted twin round alike.
    levels = (brightness * white + (0.5 + 1e-7)).astype(np.min_scalar_type(white))
    if padding is not None:
        levels[_within(values, padding)] = 0
    return levels


def render(
    stored: Stored,
    curve: Curve,
    padding: tuple[int, int] | None = None,
    shutter: Shutter | None = None,
    white: int = 255,
) -> Stored:
    """``grey_levels`` of a whole picture: one look-up per pixel, up to 16 bits."""
    pixels = np.empty(stored.shape, np.min_scalar_type(white))
    if stored.dtype.kind == "f" or stored.itemsize > 2:
        for rows in _bands(stored):
            pixels[rows] = grey_levels(stored[rows], curve, padding, white)
    else:
        # Indexing by bit pattern leaves sign and byte order to the table.
        patterns = np.arange(256**stored.itemsize, dtype=f"u{stored.itemsize}")
        table = grey_levels(patterns.view(stored.dtype), curve, padding, white)
        if (kernels := loaded_kernels()) and (stored.itemsize, pixels.itemsize) == (2, 1):
            both = stored.ravel().view(np.uint16), pixels.ravel()
            shares = list(zip(*(np.array_split(each, cores()) for each in both), strict=True))
            spread(lambda share: kernels.look_up(share[0], table, share[1]), shares)
        else:
            for rows in _bands(stored):
                table.take(stored[rows].view(patterns.dtype), out=pixels[rows], mode="clip")
    if shutter is not None:
        pixels[shutter.hidden] = round(shutter.brightness * white)
    return pixels


def luma(colour: Stored) -> Stored:
    """Rows x columns x RGB to grey, with Pillow's ITU-R 601 weights."""
    grey = np.empty(colour.shape[:2], f"u{colour.itemsize}")
    weights = np.array([19595, 38470, 7471], np.uint32 if colour.itemsize <= 2 else np.uint64)
    for rows in _bands(grey):
        weighted = (colour[rows, :, channel] * weights[channel] for channel in range(3))
        grey[rows] = sum(weighted, 0x8000) >> 16
    return grey


def _within(values: Stored, span: tuple[int, int]) -> Mask:
    return (values >= span[0]) & (values <= span[1])


def _bands(stored: Stored) -> Iterator[slice]:
    rows, columns = stored.shape
    step = max(1, _BAND_PIXELS // columns)
    return (slice(top, top + step) for top in range(0, rows, step))
