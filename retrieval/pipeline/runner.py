"""Computes the per-image features that are missing, and no others."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.executor import Model, StepFailed, Values, extract
from features.engine.network import ROOT
from features.engine.plan import Scope
from features.engine.store import Numbers
from features.imaging import UnreadableImage
from features.intake import extract_file
from features.parallel import cores
from retrieval.archive.decoding import from_original
from retrieval.archive.models import Image
from retrieval.pipeline import feature_table
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.models import Failure

CHUNK = 128

#: Takes what is done, the total and the name of the stage. A job's ``run.report`` is one.
Progress = Callable[[int, int, str], None]
Features = dict[str, NDArray[Any]]


def no_progress(done: int, total: int, stage: str) -> None:
    """For work that nobody watches."""


@dataclass
class Runner:
    """Counts method calls per image: those that it made, and those whose result it found."""

    progress: Progress = no_progress
    computed: int = 0
    reused: int = 0
    _counted: set[str] = field(default_factory=set)

    def complete(self, model: Model, steps: Iterable[str], images: Numbers) -> None:
        """Give each of the images the features of these steps, or record why it has none."""
        task = Task(model, list(steps))
        lacking = task.lacking(images)
        calls = {model.contexts[name].key for name in task.contexts} - self._counted
        self._counted |= calls
        self.reused += len(calls) * len(images)
        for start in range(0, len(lacking), CHUNK):
            self.progress(start, len(lacking), f"Computing {', '.join(task.targets)}")
            made = [model.contexts[name].key for name in task.run(lacking[start : start + CHUNK])]
            self.computed += len(made)
            self.reused -= sum(key in calls for key in made)


class Task:
    """Some per-image steps of a model, with the ids of the contexts on the way to them."""

    def __init__(self, model: Model, targets: list[str]) -> None:
        self.model, self.targets = model, targets
        self.contexts = {
            step.name: feature_table.context_id(model.contexts[step.name])
            for step in model.plan.needs(targets, model.fits)
            if step.scope is Scope.IMAGE
        }

    def lacking(self, images: Numbers) -> list[int]:
        """The images that have neither all the targets nor a failure."""
        whole = np.ones(len(images), bool)
        for name in self.targets:
            whole &= feature_table.present(self.contexts[name], images)
        lacking: list[int] = images[~whole & ~failed(self.model, images)].tolist()
        return lacking

    def run(self, images: list[int]) -> list[str]:
        """Compute and store one chunk. Returns the step of each call that was made."""
        known: dict[int, Values] = {image: {} for image in images}
        for name, context in self.contexts.items():
            for image, value in feature_table.load(context, images).items():
                known[image][name] = unpack(value)
        stored = Image.objects.only("checksum", "masks").in_bulk(images)
        work = [(known[pk], image) for pk, image in stored.items()]
        if any(self._reads_file(values) for values, _ in work):
            # One thread more than decoders, so that reading a file never leaves one idle.
            with ThreadPoolExecutor(cores() + 1) as threads:
                outcomes = list(threads.map(lambda item: self._attempt(*item), work))
        else:
            outcomes = [self._attempt(*item) for item in work]
        rows, calls = [], []
        for image, outcome in zip(stored, outcomes, strict=True):
            if isinstance(outcome, str):
                self._record(image, known[image], outcome)
                continue
            rows += [(self.contexts[name], image, value) for name, value in outcome.items()]
            calls += self._calls(known[image])
        feature_table.save(rows)
        return calls

    def _calls(self, known: Values) -> list[str]:
        needed = self.model.plan.needs(self.targets, {*known, *self.model.fits})
        return [step.name for step in needed if step.name in self.contexts.keys() - known.keys()]

    def _reads_file(self, known: Values) -> bool:
        return any(ROOT in self.model.plan[name].inputs.values() for name in self._calls(known))

    def _attempt(self, known: Values, image: Image) -> Features | str:
        """The new features, or the reason why there are none."""
        plan, targets = self.model.plan, [name for name in self.targets if name not in known]
        read = {source for name in self._calls(known) for source in plan[name].inputs.values()}
        given = {name: v for name, v in {**self.model.fits, **known}.items() if name in read}
        try:
            if ROOT not in read:
                return extract(plan, targets, given)
            return from_original(image, extract_file, plan, targets, given)
        except (StepFailed, UnreadableImage) as error:
            return str(error)
        except FileNotFoundError:
            return "Its original is missing from the storage."

    def _record(self, image: int, known: Values, reason: str) -> None:
        if Image.objects.filter(pk=image).exists():
            failures = [
                Failure(context_id=self.contexts[name], image_id=image, reason=reason)
                for name in self.targets
                if name not in known
            ]
            Failure.objects.bulk_create(failures, ignore_conflicts=True)


def failures(model: Model) -> Any:
    """The failures that keep images out of this model."""
    keys = [model.contexts[name].key for name in model.plan.stored if name in model.contexts]
    return Failure.objects.filter(context__key__in=keys)


def failed(model: Model, images: Numbers) -> NDArray[np.bool_]:
    return np.isin(images, list(failures(model).values_list("image", flat=True)))
