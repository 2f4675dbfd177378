"""What the sections share: a row of the table, clocks and inputs."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from features.engine.types import Picture
from features.imaging import read_reduced
from features.phantoms import REGIONS, phantom


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    peer: str = ""
    #: How many times better ours is.
    ratio: float | None = None
    bar: str = ""
    met: bool = True


@dataclass(frozen=True)
class Timing:
    """One use of the product at one size."""

    seconds: float
    floor: float
    #: How many times longer it may take with ten times the images.
    growth: float = 2
    #: The database queries of a request.
    statements: int = 0
    #: The most seconds that it may take, where that is its bar.
    limit: float = 0


def race(what: str, ours: float, peer: float, name: str, must: float = 0, goal: float = 0) -> Row:
    """The row for two times in seconds, of which ours must be ``must`` times the faster."""
    bar = (f"{must:.3g}x" if must else "") + (f", goal {goal:.3g}x" if goal else "")
    ratio = peer / ours
    return Row(what, duration(ours), f"{name} {duration(peer)}", ratio, bar, ratio >= must)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def best_time(
    work: Callable[[], Any], repeats: int, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The shortest of several runs, in seconds, after one that compiles and warms."""
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def on_cores(count: int) -> Any:
    """A context in which distances use ``count`` cores."""
    return patch("features.distances.scan.cores", lambda: count)


def core_time(work: Callable[[], Any], repeats: int) -> float:
    """``best_time`` on one core, by the thread's own clock, which other programs hardly move."""
    with on_cores(1):
        return best_time(work, repeats, time.thread_time)


def datasets() -> Path | None:
    folder = os.environ.get("IRMA_DATASETS")
    return Path(folder) if folder else None


@cache
def picture(number: int) -> Picture:
    """A radiograph from IRMA_DATASETS if it is set, or else a phantom."""
    if folder := datasets():
        return read_reduced(_files(folder)[number].read_bytes()).pixels
    return phantom(REGIONS[number % len(REGIONS)], number, side=128).pixels


def pictures(count: int) -> list[Picture]:
    return list(map(picture, range(count)))


@cache
def _files(folder: Path) -> list[Path]:
    return sorted((folder / "irma-2007" / "images").iterdir())
