"""Where the marks of plots go. The templates draw them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from features.evaluation.metrics import Bin, reliability
from retrieval.evaluation.report import Report

#: The heat map's preferred side, and the smallest and largest side of a cell, in pixels.
MAP_SIDE, SMALLEST, LARGEST = 620, 12, 56
#: The most room for the labels beside it and above it, and the room for one letter.
LEFT, TOP, LETTER = 340, 170, 7.5
#: The size of a line plot.
WIDTH, HEIGHT = 340, 200
#: The side of the reliability plot's square.
SIDE = 260


def heat_map(report: Report) -> dict[str, Any]:
    """Lists only the cells that hold a sample, so that many classes do not make a large page."""
    confusion, classes = report.confusion, report.folded
    step = min(max(MAP_SIDE // max(len(classes), 1), SMALLEST), LARGEST)
    cells = [
        {
            "x": cell.predicted * step,
            "y": cell.actual * step,
            "actual": classes[cell.actual],
            "predicted": classes[cell.predicted],
            "samples": cell.samples,
            "of": confusion.sizes[cell.actual],
            "opacity": round(0.3 + 0.7 * cell.samples / confusion.sizes[cell.actual], 2),
            "squeezed": len(str(cell.samples)) * 6 > step,
        }
        for cell in confusion.cells
    ]
    blocks, start = [], 0
    for _, members in groupby(confusion.names, report.fold.group):
        size = len(list(members)) * step
        blocks.append({"start": start, "size": size})
        start += size
    return {
        "step": step,
        "middle": step / 2,
        "side": len(classes) * step,
        "left": _room(LEFT, [named.name + named.code for named in classes]),
        "top": _room(TOP, [named.name for named in classes]),
        "cells": cells,
        "blocks": blocks,
        "ticks": [(n * step + step / 2, named) for n, named in enumerate(classes)],
    }


def _room(most: int, labels: list[str]) -> int:
    return min(most, round(LETTER * max([12, *map(len, labels)])) + 16)


def reliability_plot(report: Report) -> dict[str, Any]:
    words = {"across": "first posterior", "up": "right", "unit": "samples"}
    return _against_diagonal(reliability(report.outcomes), 1) | words


def calibration_plot(calibration: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A finding's calibration. For a rare finding the axes are shortened, to spread the dots."""
    bins = {each["bin"]: Bin(each["images"], each["said"], each["found"]) for each in calibration}
    highest = max((max(each.confidence, each.accuracy) for each in bins.values()), default=1)
    end = next(end for end in (0.05, 0.1, 0.25, 0.5, 1) if highest <= end)
    return _against_diagonal(bins, end) | {
        "across": "likelihood",
        "up": "present",
        "unit": "images",
    }


def _against_diagonal(bins: dict[int, Bin], end: float) -> dict[str, Any]:
    total = sum(held.samples for held in bins.values())
    points = [
        {
            "number": number,
            "bin": held,
            "x": round(held.confidence / end * SIDE, 1),
            "y": round((1 - held.accuracy / end) * SIDE, 1),
            "radius": round(3 + 11 * (held.samples / total) ** 0.5, 1),
        }
        for number, held in bins.items()
    ]
    ticks = [(SIDE * n / 5, SIDE - SIDE * n / 5, round(20 * n * end)) for n in range(6)]
    return {"side": SIDE, "points": points, "ticks": ticks}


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
