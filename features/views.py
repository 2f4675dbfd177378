"""How a value of each feature type is shown: as grey pictures, and as a few facts."""

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from features.engine.types import FIT, GRADIENTS, HISTOGRAM, MAPS, PICTURE, TYPES, Picture
from features.engine.values import Candidates, Distances, Posteriors, References
from features.imaging.pictures import png

SIDE = 256
#: The most pictures that one view shows.
PANELS = 16


@dataclass(frozen=True)
class Panel:
    caption: str
    pixels: Picture

    @property
    def url(self) -> str:
        return "data:image/png;base64," + base64.b64encode(png(self.pixels)).decode()


@dataclass(frozen=True)
class View:
    panels: list[Panel] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)


def picture_of(type_name: str, value: NDArray[Any]) -> Picture:
    """A per-image feature as one thumbnail."""
    if TYPES[type_name].is_a(GRADIENTS):
        return _grey(np.hypot(*_channels(value).astype(np.float32)))
    panels = [panel.pixels for panel in _panels(type_name, value)]
    across = int(np.ceil(np.sqrt(len(panels))))
    panels += [np.zeros_like(panels[0])] * (-len(panels) % across)
    return np.block([panels[start : start + across] for start in range(0, len(panels), across)])


def view_of(type_name: str, value: Any) -> View:
    if isinstance(value, References):
        return View(facts={"references": str(len(value)), "each": _layout(value.data[0])})
    if isinstance(value, Candidates):
        return View(facts={"candidates": str(len(value)), "anchors": str(value.anchors)})
    if isinstance(value, Distances):
        ranked = value.nearest()[1]
        return View([Panel("distances, nearest first", _bars(ranked))], _numbers(ranked))
    if isinstance(value, Posteriors):
        return View(facts={name: f"{share:.1%}" for name, share in value.ranked()[:8]})
    if TYPES[type_name].is_a(FIT):
        parts = value.get("components", [])[:PANELS]
        panels = [Panel(f"component {n}", _any(part)) for n, part in enumerate(parts, 1)]
        return View(panels, {name: _summary(array) for name, array in value.items()})
    return View(_panels(type_name, value) if value.size > 1 else [], _numbers(value))


def _panels(type_name: str, value: NDArray[Any]) -> list[Panel]:
    kind = TYPES[type_name]
    if kind.is_a(PICTURE):
        return [Panel("", value)]
    if kind.is_a(GRADIENTS):
        named = zip(("horizontal", "vertical"), _channels(value), strict=True)
        return [Panel(caption, _grey(channel)) for caption, channel in named]
    if kind.is_a(MAPS):
        return [Panel(f"{kind.name} {n}", _grey(part)) for n, part in enumerate(value[:PANELS], 1)]
    return [Panel("bins" if kind.is_a(HISTOGRAM) else "values", _any(value))]


def _channels(gradients: NDArray[Any]) -> NDArray[Any]:
    """2 x rows x columns, without the padding."""
    return np.asarray(gradients[gradients[:, 0, 0] != -128].T)


def _any(array: NDArray[Any]) -> Picture:
    return _grey(array) if array.ndim == 2 and min(array.shape) > 3 else _bars(array.ravel())


def _grey(array: NDArray[Any]) -> Picture:
    """Stretched over all greys. Where there are negative values, 0 is the middle one."""
    values = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0)
    high = float(np.abs(values).max()) or 1
    low = -high if values.min() < 0 else 0
    return np.rint((values - low) * (255 / (high - low))).astype(np.uint8)


def _bars(vector: NDArray[Any]) -> Picture:
    """A bar chart from the zero line."""
    values = np.nan_to_num(vector.astype(np.float32), posinf=0, neginf=0)
    if not len(values):
        return np.zeros((SIDE, SIDE), np.uint8)
    heights = np.linspace(max(values.max(), 0), min(values.min(), 0), SIDE)[:, None]
    inside = (heights <= np.maximum(values, 0)) & (heights >= np.minimum(values, 0))
    chart = Image.fromarray((inside * 220).astype(np.uint8))
    return np.asarray(chart.resize((SIDE, SIDE), Image.Resampling.BOX))


def _layout(array: NDArray[Any]) -> str:
    return f"{' x '.join(map(str, array.shape))}, {array.dtype}"


def _summary(array: NDArray[Any]) -> str:
    return np.array2string(array, precision=4, threshold=8) if array.size <= 8 else _layout(array)


def _numbers(array: NDArray[Any]) -> dict[str, str]:
    if array.size <= 8:
        return {"value": _summary(array.ravel())}
    return {"shape": _layout(array), "range": f"{array.min():.4g} to {array.max():.4g}"}
