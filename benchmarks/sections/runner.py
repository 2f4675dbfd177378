"""The runner against the bare calls, one worker against two, a drawn network, and the switch."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any

from benchmarks.collections import filled  # Sets Django up.

# isort: split
from django.core.files.storage import default_storage
from django.test import RequestFactory

from benchmarks.measure import Row, best_time, duration, pictures, race
from features.codes import Level
from features.engine.executor import Model, answer
from features.engine.network import CANDIDATES, ROOT, Network
from features.engine.values import Candidates
from features.parallel import cores
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from retrieval.archive import files
from retrieval.archive.models import Collection
from retrieval.jobs.models import State
from retrieval.pipeline.experiments import Experiment, find, save_experiment
from retrieval.pipeline.jobs import submit_run
from retrieval.pipeline.preparation import prepare
from retrieval.pipeline.roster import roster_of
from retrieval.pipeline.runner import Runner
from retrieval.pipeline.searcher import searcher_for
from retrieval.workbench.switch import choices, thumbnails

BARE = """
import multiprocessing, pathlib, sys, time
from features.descriptors.icons import scale
from features.descriptors.tamura import tamura
from features.imaging import read_reduced

def calls(path):
    return tamura(scale(read_reduced(pathlib.Path(path).read_bytes()).pixels, size=256))

paths = sys.stdin.read().splitlines()
calls(paths[0])
with multiprocessing.get_context("fork").Pool(int(sys.argv[1])) as pool:
    start = time.perf_counter()
    pool.map(calls, paths, 16)
    print(time.perf_counter() - start)
"""

#: The experiment that the collections start with, as it is the quickest to prepare.
BASE = "euclidean"
_sizes = count(256, -1)


def rows(quick: bool) -> Iterator[Row]:
    size = 2000 if quick else 12000
    few, many = filled(200, BASE, files=200), filled(size, BASE, files=200 if quick else 1000)
    yield _overhead(few, many, size)
    yield _drawn(many, size)
    if cores() > 1 and hasattr(os, "sched_setaffinity"):
        one, two = (_with_workers(workers, many) for workers in (1, 2))
        # In a short run, fitting and indexing on one core outweigh what is shared.
        yield race("a run on two single-core workers", two, one, "one", must=0 if quick else 1.7)
    size = 10_000 if quick else 100_000
    small, large = (_switch(filled(images, BASE, files=200)) for images in (1000, size))
    yield race(f"switch 100 thumbnails of {size:,}", large, small, "of 1,000", must=0.5)


def _new_experiment() -> Experiment:
    """`tamura` at a size that nothing was computed for. Each is next to the same work."""
    return find("tamura").bind({"scaled.size": next(_sizes)})


def _overhead(few: Collection, many: Collection, size: int) -> Row:
    model, seconds = Model(_new_experiment().plan), 0.0
    for collection in (few, many):  # The first starts the decoders.
        images, start = roster_of(collection).images.ids, time.perf_counter()
        Runner().complete(model, model.plan.stored, images)
        seconds = time.perf_counter() - start
    names = map(files.original_name, many.images.values_list("checksum", flat=True))
    paths = "\n".join(map(default_storage.path, names))
    command = [sys.executable, "-c", BARE, str(cores())]
    bare = float(subprocess.check_output(command, input=paths, text=True))
    what, peer = f"tamura for {size:,} images, stored", f"the bare calls {duration(bare)}"
    return Row(what, duration(seconds), peer, bare / seconds, "20 % more", seconds <= 1.2 * bare)


def _drawn(collection: Collection, size: int) -> Row:
    """`euclidean` as the builder saves it, where each node is named after its method."""
    nodes: dict[str, Any] = {
        "scale": {"method": "scale", "picture": ROOT},
        "collect": {"method": "collect", "feature": "scale"},
        "euclidean": {"method": "euclidean", "query": "scale", "references": "collect"},
        "kernel_width": {"method": "kernel_width", "distances": "euclidean", "variance": "pooled"},
        "kernel_density": {
            "method": "kernel_density",
            "distances": "euclidean",
            "widths": "kernel_width",
        },
    }
    sinks = {"distances": "euclidean", "posteriors": "kernel_density"}
    save_experiment("drawn", Network(nodes, sinks), {}, None)
    assert prepare(collection, find("drawn").plan)["computed"] == 0
    [picture] = pictures(1)

    def query(experiment: Experiment) -> None:
        searcher = searcher_for(collection, experiment)
        shared = searcher.shared(Level.LABEL) | {CANDIDATES: Candidates.all(size)}
        found = answer(searcher.models[Level.LABEL].plan, shared, {ROOT: picture}, lambda: picture)
        assert found.posteriors.ranked()

    drawn, built_in = (best_time(partial(query, find(name)), 50) for name in ("drawn", BASE))
    return race(f"a drawn network's query of {size:,}", drawn, built_in, "built in", must=0.8)


def _with_workers(workers: int, many: Collection) -> float:
    """The seconds of a whole run with its fit and index, the first that these workers get."""
    experiment = _new_experiment()
    with ExitStack() as stack:
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            pin = partial(os.sched_setaffinity, 0, {core})
            worker = subprocess.Popen([sys.executable, "-m", "irma_web", "worker"], preexec_fn=pin)
            stack.enter_context(worker)
            stack.callback(worker.terminate)
        time.sleep(3)  # They start.
        return _run(many, experiment)


def _run(collection: Collection, experiment: Experiment) -> float:
    job, start = submit_run(collection, experiment), time.perf_counter()
    while not job.finished:
        time.sleep(0.1)
        job.refresh_from_db(fields=["state", "error"])
    assert job.state == State.DONE, job.error
    return time.perf_counter() - start


def _switch(collection: Collection) -> float:
    """All that the switch adds to a page: its list of contexts, and the pictures."""
    request = RequestFactory().get("/")
    request.user = User.objects.create_user(collection.name, None, Role.DEVELOPER)
    ids = roster_of(collection).images.ids
    images = ids[:: len(ids) // 100].tolist()

    def switch() -> None:
        offered = choices(request, collection, find(BASE))
        key = next(choice.key for choice in offered if choice.type == "picture")
        assert len(thumbnails(request, key, images)) == 100

    return best_time(switch, 10)
