"""What the quality checks add to an import, and whether they find the demo's errors.

Times are CPU seconds, those of the decoding processes included.
"""

import csv
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import numpy as np
from PIL import Image

from benchmarks.collections import augmented, label
from benchmarks.installation import install
from benchmarks.measure import Row, datasets, duration
from features import encoder
from retrieval.archive.models import Collection
from retrieval.ingest.demo import add_demo
from retrieval.ingest.jobs import import_now
from retrieval.ingest.options import ImportOptions
from retrieval.review.models import QualityCheck
from retrieval.review.quality import checks, suspicions

#: A picture with its label and its patient.
Film = tuple[Image.Image, str, str]
NAME = "arrivals"
#: Each time is the best of so many.
ROUNDS = 4


def rows(quick: bool) -> Iterator[Row]:
    # By the side in pixels, the number of arrivals. A detector's film has about 3,000.
    size, arrivals = (200, {512: 20}) if quick else (1500, {512: 100, 3000: 30})
    films = _films()
    _import(films, size)
    yield Row(f"Fitting the checks and checking {size:,} images", duration(_seconds(_check)))
    _import(films, 10)  # A worker has loaded the fit and the kernels before.
    _check()
    spent = {}
    for side, count in arrivals.items():
        before = QualityCheck.objects.get().revision
        _import(films, count, side)
        spent[side] = min(_checked_since(before) for _ in range(ROUNDS))
    for side, checked in spent.items():
        rounds = [_with_and_without(arrivals[side], side, 80 + 2 * n) for n in range(ROUNDS)]
        imported, plain = map(min, zip(*rounds, strict=True))
        added = (imported + checked) / plain - 1
        yield Row(
            f"Checking {arrivals[side]} JPEGs of {side:,} pixels adds to their import",
            f"{added:.0%}: {duration(imported)} and then {duration(checked)}",
            f"{duration(plain)} without the checks",
            bar="20%",
            met=added <= 0.2,
        )
    if encoder.available() and not quick:
        checks.check_now(demo := add_demo())
        found = sum(
            each.image.name == f"error-{each.kind}.png" for each in suspicions.waiting(demo)
        )
        yield Row("The demo's errors that are found", str(found), bar="6", met=found == 6)


def _films() -> Iterator[Film]:
    """Those of nih in a random order, so that many arrivals have priors. Or else phantoms."""
    if not (root := datasets()):
        yield from ((Image.fromarray(augmented(n)), label(n), str(n)) for n in range(2000))
        return
    with (root / "nih" / "labels.csv").open() as file:
        table = list(csv.DictReader(file))
    for at in np.random.default_rng(0).permutation(len(table)):
        row = table[at]
        yield Image.open(root / "nih" / "images" / row["image"]), row["label"], row["patient"]


def _with_and_without(count: int, side: int, quality: int) -> tuple[float, float]:
    """The same films are imported twice. At another JPEG quality they are new to the archive."""
    first = _import(_films(), count, side, quality)
    with patch("retrieval.pipeline.intake.with_signatures", lambda plan, checks: plan):
        return first, _import(_films(), count, side, quality + 1)


def _import(films: Iterator[Film], count: int, side: int = 512, quality: int = 90) -> float:
    folder = Path(mkdtemp(dir=install()))
    with (folder / "labels.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(["image", "label", "patient"])
        for number, (picture, *stated) in enumerate(islice(films, count)):
            resized = picture.convert("L").resize((side, side))
            resized.save(folder / f"{number}.jpg", quality=quality)
            table.writerow([f"{number}.jpg", *stated])
    return _seconds(partial(import_now, NAME, ImportOptions(str(folder), NAME)))


def _checked_since(revision: int) -> float:
    QualityCheck.objects.update(revision=revision)
    return _seconds(_check)


def _check() -> None:
    checks.check_now(Collection.objects.get(name=NAME))


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time() + _seconds_of_children(os.getpid())
    work()
    return time.process_time() + _seconds_of_children(os.getpid()) - start


def _seconds_of_children(parent: int) -> float:
    """Of those that are running, with their own children, from Linux's /proc."""
    lists = Path(f"/proc/{parent}/task").glob("*/children")
    seconds = 0.0
    for child in [int(pid) for each in lists for pid in each.read_text().split()]:
        ticks = Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()[11:15]
        seconds += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + _seconds_of_children(child)
    return seconds
