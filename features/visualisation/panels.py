"""How a value of each feature type is shown: as pictures, and as a few facts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.contexts import Context
from features.engine.orientation import TurnPolicy
from features.engine.replay import lineage, type_named
from features.engine.types import FIT, GRADIENTS, MAPS, PICTURE, TANGENTS
from features.engine.values import Candidates, Distances, Posteriors, References
from features.visualisation import pictures
from features.visualisation.pictures import Pixels

Array = NDArray[Any]

#: The most pictures that one view shows of one array.
PANELS = 16
#: An array of at most this many values is shown as numbers.
FEW = 8
TRANSFORMS = ("shift right", "shift down", "rotation", "scaling", "axis", "diagonal", "intensity")


@dataclass(frozen=True)
class Axis:
    title: str
    #: Each tick's place from the left or the top, out of ``pictures.SIDE``, and its text.
    ticks: list[tuple[float, str]]

    @classmethod
    def counting(cls, title: str, count: int) -> "Axis":
        """For items that are numbered from 1."""
        marked = sorted({1, (count + 1) // 2, count}) if count else []
        return cls(title, [(round(pictures.SIDE * (n - 0.5) / count, 1), f"{n:,}") for n in marked])


@dataclass(frozen=True)
class Panel:
    caption: str
    pixels: Pixels
    #: A plot has an axis across and an axis up. A picture has none.
    axes: tuple[Axis, Axis] | None = None

    @classmethod
    def bars(cls, caption: str, values: Array, across: str, up: str = "value") -> "Panel":
        axes = Axis.counting(across, values.size), Axis(up, pictures.bar_ticks(values))
        return cls(caption, pictures.bars(values), axes)

    @classmethod
    def heat(cls, caption: str, table: Array, across: str, down: str) -> "Panel":
        axes = Axis.counting(across, table.shape[1]), Axis.counting(down, len(table))
        return cls(caption, pictures.heat(table), axes)

    @property
    def url(self) -> str:
        return pictures.data_url(self.pixels)


@dataclass(frozen=True)
class View:
    panels: list[Panel] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)


#: Takes a value and, where it is at hand, the picture that the value describes.
Viewer = Callable[[Any, Pixels | None], View]
_BY_TYPE: dict[str, Viewer] = {}


def shows(type_name: str) -> Callable[[Viewer], Viewer]:
    """Register the view of a type, from a module that the catalogue imports."""
    return lambda viewer: _BY_TYPE.setdefault(type_name, viewer)


def picture_of(context: Context, value: Array) -> Pixels:
    """A per-image feature as one thumbnail."""
    if viewer := _BY_TYPE.get(type_named(context.type).name):
        return viewer(value, None).panels[0].pixels
    panels = [panel.pixels for panel in _panels(context.type, value, context)]
    return pictures.mosaic(panels) if type_named(context.type).is_a(MAPS) else panels[0]


def view_of(
    type_name: str,
    value: Any,
    context: Context | None = None,
    picture: Callable[[], Pixels | None] = lambda: None,
) -> View:
    """With its context, a value's parts are named and arranged as its method means them."""
    if isinstance(value, References):
        return View(facts={"references": str(len(value)), "each": layout(value.data[0])})
    if viewer := _BY_TYPE.get(type_named(type_name).name):
        return viewer(value, picture())
    if isinstance(value, Candidates):
        return View(facts={"candidates": str(len(value)), "anchors": str(value.anchors)})
    if isinstance(value, Distances):
        ranked = value.nearest()[1]
        return View(
            [Panel.bars("distances, nearest first", ranked, "rank", "distance")], _numbers(ranked)
        )
    if isinstance(value, Posteriors):
        return View(facts={name: f"{share:.1%}" for name, share in value.ranked()[:FEW]})
    if isinstance(value, TurnPolicy):
        return View(facts={name.replace("_", " "): f"{n:g}" for name, n in vars(value).items()})
    if type_named(type_name).is_a(FIT) or isinstance(value, dict):
        panels = [panel for name, array in value.items() for panel in _fitted(name, array)]
        return View(panels, {name: _summary(array) for name, array in value.items()})
    return View(_panels(type_name, value, context), _numbers(value))


def layout(array: Array) -> str:
    return f"{' x '.join(map(str, array.shape))}, {array.dtype}"


def _panels(type_name: str, value: Array, context: Context | None) -> list[Panel]:
    """The first panel serves as the thumbnail. Maps are shown as a mosaic of all."""
    kind = type_named(type_name)
    if context and context.method in _BY_METHOD:
        return _BY_METHOD[context.method](value, context)
    if kind.is_a(PICTURE):
        return [Panel("", value)]
    if kind.is_a(GRADIENTS):
        from features.descriptors.gradients import ABSENT  # It imports numba.

        across, down = value[value[:, 0, 0] != ABSENT].T.astype(np.float32)
        maps = {"magnitude": np.hypot(across, down), "horizontal": across, "vertical": down}
        return [Panel(caption, pictures.grey(part)) for caption, part in maps.items()]
    if kind.is_a(MAPS):
        named = kind.is_a(TANGENTS) and len(value) == len(TRANSFORMS)
        captions = TRANSFORMS if named else [f"map {n + 1}" for n in range(PANELS)]
        return [Panel(c, pictures.grey(part)) for c, part in zip(captions, value, strict=False)]
    if kind.name in ("tokens", "patches", "grid"):
        return _tokens(value)
    return [Panel("", pictures.number(value.item())) if value.size == 1 else _any("", value)]


def _tokens(tokens: Array) -> list[Panel]:
    """The colours come from a fixed projection, so similar cells look alike in every image."""
    cells = tokens.reshape(-1, tokens.shape[-1]).astype(np.float32)
    axes = np.random.default_rng(0).standard_normal((tokens.shape[-1], 3))
    units = cells / np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1)
    cosines = units @ units.T
    return [
        Panel("cells: like colours mean like content", pictures.colours(tokens @ axes)),
        Panel.heat("how alike each two cells are", cosines - cosines.min(), "cell", "cell"),
        Panel.bars("channels, averaged over the cells", cells.mean(axis=0), "channel", "mean"),
    ]


def _embedding(vector: Array, context: Context) -> list[Panel]:
    """Its channels are principal components, so the first three say the most."""
    sides = [c.settings["cells"] for c in lineage([context]).values() if "cells" in c.settings]
    side = int(sides[-1]) if sides else 1
    cells, panels = vector.reshape(side, side, -1), [Panel.bars("values", vector, "component")]
    if cells.shape[2] < 3:
        return panels
    return [Panel("cells: components 1 to 3 as colours", pictures.colours(cells[..., :3])), *panels]


def _tamura_maps(maps: Array, context: Context) -> list[Panel]:
    coarseness, contrast, direction = maps
    return [
        Panel("coarseness", pictures.grey(coarseness)),
        Panel("contrast", pictures.grey(contrast)),
        Panel("direction, as a hue", pictures.hues(direction, contrast)),
    ]


def _tamura(histogram: Array, context: Context) -> list[Panel]:
    from features.descriptors.tamura import CONTRASTS, DIRECTIONS  # It imports numba.

    joint = histogram.reshape(-1, CONTRASTS, DIRECTIONS)
    margins = {"coarseness": (1, 2), "contrast": (0, 2), "direction": (0, 1)}
    tiles = pictures.heat(np.sqrt(np.pad(joint, ((0, 0), (1, 0), (1, 0)))))
    return [
        Panel("a tile per coarseness: contrast down, direction across", pictures.mosaic([*tiles])),
        *(Panel.bars(name, joint.sum(axis=axes), "bin", "share") for name, axes in margins.items()),
    ]


def _cooccurrence(histogram: Array, context: Context) -> list[Panel]:
    square = histogram.reshape(math.isqrt(histogram.size), -1)
    return [Panel.heat("how often a pair occurs", np.sqrt(square), "partner's grey", "grey level")]


_BY_METHOD: dict[str, Callable[[Array, Context], list[Panel]]] = {
    "embed": _embedding,
    "tamura_maps": _tamura_maps,
    "tamura": _tamura,
    "cooccurrence": _cooccurrence,
}


def _fitted(name: str, array: Array) -> list[Panel]:
    if array.size <= FEW or array.dtype.kind not in "fiu":
        return []
    if name in ("components", "prototypes"):
        return [_pattern(f"{name[:-1]} {n}", a) for n, a in enumerate(array[:PANELS], 1)]
    if name == "mean":
        return [_pattern(name, array)]
    table = array.reshape(len(array), -1)[: pictures.SIDE, : pictures.SIDE]
    if min(table.shape) > 3:
        caption = name if table.size == array.size else f"{name}, the first rows and columns"
        return [Panel.heat(caption, table, "column", "row")]
    return [Panel.bars(name, array, "component")]


def _pattern(caption: str, array: Array) -> Panel:
    """Shows an array that has the shape of a fit's input, such as an icon or its gradients."""
    side = math.isqrt(array.size)
    if array.ndim == 1 and side**2 == array.size and side >= 16:
        return Panel(caption, pictures.grey(array.reshape(side, side)))
    if array.ndim == 3 and array.shape[2] == 2:
        return Panel(caption, pictures.grey(np.hstack([*array.T])))
    return _any(caption, array)


def _any(caption: str, array: Array) -> Panel:
    if array.ndim == 2 and min(array.shape) > 3:
        return Panel(caption, pictures.grey(array))
    return Panel.bars(caption, array, "component")


def _summary(array: Array) -> str:
    return np.array2string(array, precision=4) if array.size <= FEW else layout(array)


def _numbers(array: Array) -> dict[str, str]:
    if array.size <= FEW:
        return {"value": _summary(array.ravel())}
    return {"shape": layout(array), "range": f"{array.min():.4g} to {array.max():.4g}"}
