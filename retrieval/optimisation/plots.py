"""Where the marks of a line plot go. ``_plot.html`` draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

WIDTH, HEIGHT = 340, 200


@dataclass(frozen=True)
class Series:
    """``style`` is a class of the stylesheet: first, second, level, cloud or winner."""

    name: str
    points: Sequence[tuple[Any, float]]
    style: str = "first"


def line_plot(
    title: str, across: str, up: str, series: Sequence[Series], from_zero: bool = False
) -> dict[str, Any]:
    """Values along x that are not all numbers are spaced evenly, in the order given."""
    xs = list(dict.fromkeys(x for each in series for x, _ in each.points))
    ys = [y for each in series for _, y in each.points]
    y_ticks = _ticks(0 if from_zero else min(ys), max(ys))
    if len(xs) > 1 and all(type(x) in (int, float) for x in xs):
        place, low, high = {x: x for x in xs}, min(xs), max(xs)
        marked = xs if len(xs) < 6 else [x for x in _ticks(low, high) if low <= x <= high]
        x_ticks = {x: f"{x:,g}" for x in marked}
    else:
        place, low, high = {x: n for n, x in enumerate(xs)}, -0.5, len(xs) - 0.5
        x_ticks = {n: str(x) for x, n in place.items()}

    def left(x: float) -> float:
        return round(WIDTH * (x - low) / (high - low), 1)

    def top(y: float) -> float:
        return round(HEIGHT * (y_ticks[-1] - y) / (y_ticks[-1] - y_ticks[0]), 1)

    def drawn(each: Series) -> dict[str, Any]:
        marks = {(left(place[x]), top(y)): f"{across} {x}: {y:,.1f}" for x, y in each.points}
        return {"name": each.name, "style": each.style, "marks": sorted(marks.items())}

    return {
        "title": title,
        "across": across,
        "up": up,
        "width": WIDTH,
        "height": HEIGHT,
        "x_ticks": [(left(x), text) for x, text in x_ticks.items()],
        "y_ticks": [(top(y), f"{y:,g}") for y in y_ticks],
        "series": [drawn(each) for each in series],
    }


def _ticks(low: float, high: float) -> list[float]:
    """At least two round numbers, which enclose the range."""
    rough = (high - low) / 6 or 1
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    return [round(n * step, 12) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
