"""The CLEF baseline at the size of CLEF 2007, against its bare kernels."""

import resource
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.collections import ORIGINALS, filled
from benchmarks.measure import Row, duration
from features.engine.executor import Model, call
from features.engine.values import Candidates
from features.parallel import spread
from retrieval.evaluation import runs
from retrieval.jobs.runner import run_now
from retrieval.pipeline.experiments import find
from retrieval.pipeline.roster import roster_of
from retrieval.pipeline.store import DatabaseStore

EXPERIMENT = "clef-baseline"
MOST_OVERHEAD, MOST_BYTES = 1.3, 2e9


def rows(quick: bool) -> Iterator[Row]:
    samples, references = (100, 11_000) if quick else (1_000, 11_000)
    whole, bare, peak = _measure(samples, references)
    what = f"{EXPERIMENT}, {samples:,} x {references:,}"
    for clock, ours, floor in zip(("elapsed", "processor"), whole, bare, strict=True):
        bar = f"{MOST_OVERHEAD}x the floor at most; is {ours / floor:.2f}x"
        met = ours <= MOST_OVERHEAD * floor
        yield Row(f"{what}, {clock}", duration(ours), f"kernels {duration(floor)}", None, bar, met)
    yield Row(f"{what}, peak memory", f"{peak / 1e9:.2f} GB", bar="2 GB", met=peak < MOST_BYTES)


def _measure(samples: int, references: int) -> tuple[list[float], list[float], int]:
    archive = filled(references, EXPERIMENT)
    test = filled(samples, EXPERIMENT, first=ORIGINALS)
    model, store = Model(find(EXPERIMENT).plan), DatabaseStore([archive])
    features = {
        step.name: [
            store.features(model, step.inputs["query"], roster_of(collection).images)
            for collection in (test, archive)
        ]
        for step in model.plan.steps.values()
        if step.is_comparison
    }
    everything = Candidates.all(references)

    def kernels(row: int) -> None:
        for name, (queries, stored) in features.items():
            inputs = {"query": queries[row], "references": stored, "candidates": everything}
            call(model.plan, name, inputs)

    kernels(0)
    start = _clocks()
    spread(kernels, range(samples))
    middle = _clocks()
    run = runs.start({"collection": archive.name, "test_collection": test.name})
    job = run_now(run.job)
    assert job.state == job.State.DONE, job.error
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return list(_clocks() - middle), list(middle - start), peak


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])
