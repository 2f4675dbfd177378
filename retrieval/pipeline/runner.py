"""Computes the per-image features that are missing, and no others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.executor import Model
from features.engine.store import Numbers
from retrieval.pipeline import feature_table
from retrieval.pipeline.computing import Done, compute
from retrieval.pipeline.models import Failure
from retrieval.pipeline.sharing import compute_shared
from retrieval.pipeline.tasks import Task

#: Takes what is done, the total and the name of the stage. A job's ``run.report`` is one.
Progress = Callable[[int, int, str], None]


def no_progress(done: int, total: int, stage: str) -> None:
    """For work that nobody watches."""


@dataclass
class Tally:
    """One context's images: those with a call made, with its result found, or neither."""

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
    """Counts method calls per image. ``in_query``, it neither starts decoders nor shares work."""

    progress: Progress = no_progress
    in_query: bool = False
    tallies: dict[str, Tally] = field(default_factory=dict)

    def complete(self, model: Model, steps: Iterable[str], images: Numbers) -> None:
        """Give each of the images the features of these steps, or record why it has none."""
        task = Task.of(model, list(steps))
        broken, whole = failed(model, images), np.ones(len(images), bool)
        for name in task.targets:
            whole &= feature_table.present(task.ids[name], images)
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
