"""What the quality checks add to an import, and whether they find the demo's errors."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from unittest.mock import patch

from benchmarks.collections import augmented, filled
from benchmarks.installation import install
from benchmarks.measure import Row, duration
from features import encoder
from features.imaging.pictures import png
from retrieval.archive.models import Collection
from retrieval.ingest.demo import add_demo
from retrieval.ingest.jobs import import_now
from retrieval.ingest.options import ImportOptions
from retrieval.review.quality import checks, suspicions


def rows(quick: bool) -> Iterator[Row]:
    size, arrivals = (200, 20) if quick else (2000, 100)
    collection = filled(size, "best" if encoder.available() else "icons")
    seconds = _seconds(partial(checks.check_now, collection))
    yield Row(f"Fitting the checks and checking {size:,} images", duration(seconds))
    checked = _import(collection, range(5000, 5000 + arrivals))
    checked += _seconds(partial(checks.check_now, collection))
    with patch("retrieval.pipeline.intake.with_signatures", lambda plan, checks: plan):
        plain = _import(collection, range(6000, 6000 + arrivals))
    added = checked / plain - 1
    what = f"Checking {arrivals} arrivals adds to their import"
    yield Row(what, f"{added:.0%}", bar="20%", met=added <= 0.2)
    if encoder.available() and not quick:
        checks.check_now(demo := add_demo())
        found = sum(
            each.image.name == f"error-{each.kind}.png" for each in suspicions.waiting(demo)
        )
        yield Row("The demo's errors that are found", str(found), bar="6", met=found == 6)


def _import(collection: Collection, numbers: range) -> float:
    (folder := install() / f"arrivals-{numbers[0]}").mkdir()
    for number in numbers:
        (folder / f"{number}.png").write_bytes(png(augmented(number)))
    return _seconds(partial(import_now, "arrivals", ImportOptions(str(folder), collection.name)))


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
