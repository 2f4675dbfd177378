"""Computes the per-image features that are missing, on all workers if there are many."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine import replay
from features.engine.executor import Model
from features.engine.store import Numbers
from features.errors import UserError
from retrieval.jobs.shards import plan_shards, run_shards
from retrieval.pipeline import contexts
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.extraction import BATCH, Done, Task, compute
from retrieval.pipeline.models import Failure, Fit

HANDLER = "feature-shard"
#: A shard is about this many seconds of work, so that handing it over costs little.
SECONDS = 1.0
#: With more work than this many shards hold, they grow.
MOST = 200

#: Takes what is done, the total and the name of the stage. A job's ``run.report`` is one.
Progress = Callable[[int, int, str], None]


def no_progress(done: int, total: int, stage: str) -> None:
    """For work that nobody watches."""


def compute_shared(task: Task, images: list[int], watch: Callable[[], None]) -> Iterator[Done]:
    """Like ``compute``, but times its first batches and cuts the rest into shards if that pays.

    ``watch`` is called while it waits, and may raise to stop.
    """
    finished, started = 0, 0.0
    for done in (alone := compute(task, images)):
        yield done
        finished += done.images
        if not started:  # The first batch waits for the decoders to start.
            started = time.monotonic()
        elif (seconds := time.monotonic() - started) >= SECONDS / 8:
            size = max(round((finished - BATCH) * SECONDS / seconds), 1)
            if shards := plan_shards(len(images) - finished, size=size, most=MOST, taper=True):
                alone.close()
                rest = images[finished:]
                yield from _compute_in_shards(task, [rest[shard] for shard in shards], watch)


def _compute_in_shards(
    task: Task, parts: list[list[int]], watch: Callable[[], None]
) -> Iterator[Done]:
    common = {"targets": task.targets, "keys": {k: c.key for k, c in task.contexts.items()}}
    arguments = [common | {"images": part} for part in parts]
    title = f"Computing {', '.join(task.targets)}"
    with closing(run_shards(HANDLER, arguments, title, watch)) as ended:
        for at, result in ended:
            # A shard that failed or was cancelled elsewhere is computed here after all.
            yield from [Done(**result)] if result else compute(task, parts[at])


def compute_shard(
    progress: Progress, targets: list[str], keys: dict[str, str], images: list[int]
) -> Done | None:
    """A worker's part of ``compute_shared``. None leaves the images to the job that asked."""
    stored = Stored.with_keys(keys.values())
    if not stored.contexts.keys() >= {*keys.values()}:
        raise UserError("Its contexts were pruned.")
    task = Task.restored(targets, keys, stored, Fit.objects.all())
    if lacking := task.contexts.keys() - {*task.plan.steps, *task.fits}:
        # A method that this worker lacks must not be recorded as a failure of the images.
        for name in lacking:
            if obstacle := replay.obstacle(task.contexts[name]):
                raise UserError(obstacle)
        return None  # A deletion has removed a fit. The job that asked still has it in memory.
    count, failed, calls = 0, 0, Counter[str]()
    for done in compute(task, images):
        count, failed = count + done.images, failed + done.failed
        calls.update(done.calls)
        progress(count, len(images), "")
    return Done(count, failed, dict(calls))


@dataclass
class Tally:
    """How many images had a context's feature computed, had it already, failed or still wait."""

    node: str
    computed: int = 0
    reused: int = 0
    failed: int = 0
    waiting: int = 0


def counts(tallies: dict[str, Tally]) -> dict[str, int]:
    return {
        "computed": sum(tally.computed for tally in tallies.values()),
        "reused": sum(tally.reused for tally in tallies.values()),
    }


@dataclass
class Runner:
    """Counts method calls per image. With ``in_query`` it starts no decoders and no shards."""

    progress: Progress = no_progress
    in_query: bool = False
    tallies: dict[str, Tally] = field(default_factory=dict)

    def complete(self, model: Model, steps: Iterable[str], images: Numbers) -> None:
        """Give each of the images the features of these steps, or record why it has none."""
        task = Task.of(model, list(steps))
        broken, whole = failed(model, images), np.ones(len(images), bool)
        for name in task.targets:
            whole &= contexts.present(task.ids[name], images)
        lacking = np.sort(images[~whole & ~broken]).tolist()
        new = [name for name in task.ids if task.contexts[name].key not in self.tallies]
        for name in new:
            start = int((whole & ~broken).sum()), int(broken.sum()), len(lacking)
            self.tallies[task.contexts[name].key] = Tally(name, 0, *start)
        if lacking:
            self._compute(task, lacking, new)

    def _compute(self, task: Task, images: list[int], new: list[str]) -> None:
        finished, stage = 0, f"Computing {', '.join(task.targets)}"

        def report() -> None:
            self.progress(finished, len(images), stage)

        report()
        for done in (
            compute(task, images, isolated=False)
            if self.in_query
            else compute_shared(task, images, report)
        ):
            finished += done.images
            self._count(task, done, new)
            report()

    def _count(self, task: Task, done: Done, new: list[str]) -> None:
        for name, calls in done.calls.items():
            self.tallies[task.contexts[name].key].computed += calls
        for name in new:
            tally = self.tallies[task.contexts[name].key]
            tally.waiting -= done.images
            tally.failed += done.failed
            tally.reused += done.images - done.failed - done.calls.get(name, 0)


def failures(model: Model) -> Any:
    """The failures that keep images out of this model."""
    keys = [model.contexts[name].key for name in model.plan.stored if name in model.contexts]
    return Failure.objects.filter(context__key__in=keys)


def failed(model: Model, images: Numbers) -> NDArray[np.bool_]:
    return np.isin(images, list(failures(model).values_list("image", flat=True)))
