"""Each page, endpoint and command, and the library, at three sizes and beside its floor.

Every collection is imported from distinct files. Most are an eighth of their side, to save disk.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.collections import augmented, label  # Sets Django up.

# isort: split
from benchmarks.clock import clocked
from benchmarks.measure import Row, Timing, best_time, duration
from benchmarks.needs import needs
from benchmarks.scene import Scene, scene
from benchmarks.serving import median_time, served
from benchmarks.timed_commands import BULK, irma, timed_commands
from benchmarks.timed_requests import timed_requests
from features.engine import memory
from features.engine.plan import Plan
from features.engine.types import Picture
from features.experiments import experiments
from features.imaging import read_reduced
from features.imaging.pictures import png
from features.intake import describe_file
from features.parallel import cores, spread
from retrieval.archive.models import Collection
from retrieval.jobs.models import UNFINISHED, Job

EXPERIMENT = "icons"
#: So many images keep their size. The pages show these.
WHOLE = 200

Timings = Iterator[tuple[str, Timing]]


def rows(quick: bool) -> Iterator[Row]:
    sizes = [200] if quick else [1000, 12_000, 120_000]
    timings = [dict(_measure(size, quick)) for size in sizes]
    yield Row("images", " / ".join(f"{size:,}" for size in sizes), "the floor at the last size")
    for what in timings[-1]:
        yield _row(what, [each[what] for each in timings])
    helped = best_time(lambda: irma("--help"), 3)
    yield Row("irma --help", duration(helped), bar="0.5 s", met=helped < 0.5)


def _row(what: str, timings: list[Timing]) -> Row:
    *before, last = timings
    ours, bar, met = " / ".join(duration(each.seconds) for each in timings), "", True
    if before:
        growth = last.seconds / before[-1].seconds
        bar = f"grows {growth:.2g}x of {last.growth:g}"
        met = growth <= last.growth and last.statements <= before[-1].statements
    if last.limit:
        bar, met = duration(last.limit), last.seconds <= last.limit
        return Row(what, ours, bar=bar, met=met)
    peer = duration(last.floor) + f", {last.statements} SQL" * bool(last.statements)
    return Row(what, ours, peer, last.floor / last.seconds, bar, met)


def _measure(size: int, quick: bool) -> Timings:
    collection = Collection.objects.create(name=f"of-{size}", default_experiment=EXPERIMENT)
    pictures = [augmented(number, 1 if number < WHOLE else 8) for number in range(size)]
    yield "irma import_archive", _imported(collection, pictures)
    collection.refresh_from_db()
    used = scene(collection)
    yield from timed_commands(used, quick)
    yield from _library(used, pictures)
    with served() as server:
        yield "irma serve, until ready", Timing(server.seconds_to_ready, 0, limit=5)
        _wait_for_the_worker(1 if quick else 8)
        yield from timed_requests(used, server, 3 if quick else 15)


def _wait_for_the_worker(seconds: int) -> None:
    """Until it has had no job for so long. It refits after the commands' deletions."""
    calm = 0
    while calm < seconds:
        time.sleep(1)
        calm = 0 if Job.objects.filter(state__in=UNFINISHED).exists() else calm + 1


def _imported(collection: Collection, pictures: list[Picture]) -> Timing:
    files = spread(png, pictures)
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(files):
            Path(folder, f"{number:06}.png").write_bytes(data)
        lines = (f"{n:06}.png,{label(n)}\n" for n in range(len(files)))
        Path(folder, "labels.csv").write_text("image,label\n" + "".join(lines))
        seconds = irma("import_archive", folder, "--collection", collection.name)
    plan, some = Plan.of(experiments()[EXPERIMENT]), files[:: len(files) // 200]
    bare = best_time(lambda: [describe_file(data, plan, max_pixels=10**8) for data in some], 1)
    return Timing(
        seconds, irma("create_token", "idle") + bare / len(some) * len(files) / cores(), BULK
    )


def _library(used: Scene, pictures: list[Picture]) -> Timings:
    known = memory.Collection(pictures, [label(n) for n in range(len(pictures))])
    with needs() as found:
        seconds, search = clocked(known.searcher, experiments()[EXPERIMENT])
    yield "Python: features and fits", Timing(seconds, found.seconds, BULK)

    def query(picture: Picture) -> object:
        answer = search(picture)
        return answer.posteriors.ranked(), answer.distances.nearest(10)

    for kind, data in used.uploads.items():
        seconds = median_time(lambda data: query(read_reduced(data).pixels), [data] * 5)
        with needs() as found:
            query(read_reduced(data).pixels)
        floor = found.seconds + median_time(read_reduced, [data] * 5)
        yield f"Python: query, {kind}", Timing(seconds, floor)
