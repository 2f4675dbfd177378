"""Arrays as small pictures: grey or RGB, uint8."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from features.imaging.pictures import jpeg, png

Pixels = NDArray[np.uint8]

SIDE = 256
#: The room above and below a chart's bars, as a share of their range.
MARGIN = 0.06
BLUE, ORANGE, AXIS = (92, 184, 240), (240, 160, 80), (70, 80, 95)


def encoded(pixels: Pixels, side: int = 1024) -> tuple[str, bytes]:
    """A media type and a file's bytes. Only a large grey picture is reduced, to fit ``side``."""
    if pixels.ndim == 3:
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
        return "image/png", file.getvalue()
    if pixels.size <= 128**2:
        return "image/png", png(pixels)
    return "image/jpeg", jpeg(pixels, side)


def data_url(pixels: Pixels, side: int = 1024) -> str:
    media, data = encoded(pixels, side)
    return f"data:{media};base64,{base64.b64encode(data).decode()}"


def grey(array: NDArray[Any]) -> Pixels:
    """Stretched over all greys. Where there are negative values, 0 is the middle one."""
    values = _normalised(array)
    return np.rint(127.5 * (values + 1) if values.min() < 0 else 255 * values).astype(np.uint8)


def heat(array: NDArray[Any]) -> Pixels:
    """Blue above zero, orange below, and black at it."""
    values = _normalised(array)[..., None]
    return (np.abs(values) * np.where(values < 0, ORANGE, BLUE)).astype(np.uint8)


def colours(channels: NDArray[Any]) -> Pixels:
    """Rows x columns x 3 signed values as red, green and blue around mid-grey."""
    return np.rint(127.5 * (_normalised(channels) + 1)).astype(np.uint8)


def hues(degrees: NDArray[Any], strength: NDArray[Any]) -> Pixels:
    """Directions from 0 to 180 degrees around the colour wheel, as bright as they are strong."""
    hue = (degrees * (255 / 180)).astype(np.uint8)
    planes = map(Image.fromarray, (hue, np.full_like(hue, 190), grey(np.sqrt(strength))))
    return np.asarray(Image.merge("HSV", list(planes)).convert("RGB"))


def bars(vector: NDArray[Any]) -> Pixels:
    """A bar chart from the zero line. Where bars share a column of pixels, the longest shows."""
    values = _finite(vector).ravel() if vector.size else np.zeros(1, np.float32)
    starts = np.arange(SIDE) * len(values) // SIDE
    tops, bottoms = np.maximum.reduceat(values, starts), np.minimum.reduceat(values, starts)
    low, high = _range(values)
    margin = MARGIN * (high - low)
    levels = np.linspace(high + margin, low - margin, SIDE)[:, None]
    chart = np.where(levels > 0, levels <= tops, 2 * (levels >= bottoms))
    if len(values) <= SIDE // 4:
        chart[:, np.diff(starts, prepend=-1) > 0] = 0
    chart[np.abs(levels).argmin()] = 3
    return np.array([(0, 0, 0), BLUE, ORANGE, AXIS], np.uint8).take(chart, axis=0)


def bar_ticks(vector: NDArray[Any]) -> list[tuple[float, str]]:
    """The row of pixels and the text of the lowest value, zero and the highest in ``bars``."""
    low, high = _range(_finite(vector))
    margin = MARGIN * (high - low)
    # Zero is left out where its text would run into another.
    marked = [low, 0, high] if min(-low, high) > 0.1 * (high - low) else [low, high]
    rows = [SIDE * (high + margin - value) / (high - low + 2 * margin) for value in marked]
    return [(round(row, 1), f"{value:.3g}") for row, value in zip(rows, marked, strict=True)]


def _range(values: NDArray[np.float32]) -> tuple[float, float]:
    """It includes zero, and is never empty."""
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return low, high if high > low else 1


def number(value: float) -> Pixels:
    image = Image.new("RGB", (SIDE, SIDE))
    ImageDraw.Draw(image).text((SIDE / 2,) * 2, f"{value:.3g}", BLUE, anchor="mm", font_size=48)
    return np.asarray(image)


def mosaic(pictures: Sequence[Pixels]) -> Pixels:
    """Pictures of one size, in a grid that is about square."""
    tiles = [np.dstack([tile] * (3 if tile.ndim == 2 else 1)) for tile in pictures]
    across = int(np.ceil(np.sqrt(len(tiles))))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % across)
    grid = np.vstack([np.hstack(tiles[at : at + across]) for at in range(0, len(tiles), across)])
    step = -(-max(grid.shape) // SIDE)
    return np.asarray(Image.fromarray(grid).reduce(step))


def _finite(array: NDArray[Any]) -> NDArray[np.float32]:
    return np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0)


def _normalised(array: NDArray[Any]) -> NDArray[np.float32]:
    """From -1 to 1. A few outliers are clipped, as they would leave the rest dark."""
    values = _finite(array)
    sizes = np.abs(values).ravel()
    rank = len(sizes) - 1 - len(sizes) // 100
    limit = np.partition(sizes, rank)[rank] or sizes.max() or 1
    return np.clip(values / np.float32(limit), -1, 1)
