"""Where the marks of a report's plots go. The templates draw them as SVG."""

from itertools import groupby
from typing import Any

from features.evaluation.metrics import BINS, reliability
from retrieval.evaluation.report import Report

#: The heat map has this side where it can, but a cell stays large enough for its label.
MAP_SIDE, SMALLEST, LARGEST = 620, 12, 56
#: The most room for the labels beside it and above it, and the room for one letter.
LEFT, TOP, LETTER = 340, 170, 7.5
#: The side of the reliability plot's square.
SIDE = 260


def heat_map(report: Report) -> dict[str, Any]:
    """Only the cells that hold a sample, so that it grows with the samples and not the classes."""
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
    bins, total = reliability(report.outcomes), len(report.outcomes)
    points = [
        {
            "number": number,
            "bin": held,
            "x": round(held.confidence * SIDE, 1),
            "y": round((1 - held.accuracy) * SIDE, 1),
            "radius": round(3 + 11 * (held.samples / total) ** 0.5, 1),
        }
        for number, held in bins.items()
    ]
    ticks = [(SIDE * n / BINS, SIDE - SIDE * n / BINS, 100 * n // BINS) for n in range(BINS + 1)]
    return {"side": SIDE, "points": points, "ticks": ticks[::2]}
