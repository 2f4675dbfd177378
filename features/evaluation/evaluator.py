"""Runs plans over labelled samples, so that no sample's own label reaches its answer."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from features.classifiers.neighbours import knn
from features.engine.batch import Batch
from features.engine.executor import Answer, Model
from features.engine.fitting import Fitter, with_picks
from features.engine.plan import Plan, Scope
from features.engine.values import Distances, Rows
from features.evaluation.judge import Judge
from features.evaluation.outcomes import RESULT, Outcomes

T = TypeVar("T")

FOLDS = 10
#: Samples between two reports of progress.
CHUNK = 256

#: Is shown each sample's row and its final distances, from any thread.
Watcher = Callable[[int, Distances], None]


def unwatched(row: int, distances: Distances) -> None:
    pass


class Evaluator:
    """Evaluates any number of plans on one batch. They share its features, fits and matrices.

    >>> batch = Batch(collection.store, collection.images, collection.images)
    >>> evaluator = Evaluator(batch, Judge(collection.labels, collection.labels))
    >>> summary(evaluator.run(Plan.of(experiments()["icons"])))["error_rate"]
    """

    def __init__(
        self,
        batch: Batch,
        judge: Judge,
        progress: Callable[[int, int, str], None] = lambda done, total, stage: None,
    ) -> None:
        self.batch, self.judge, self.progress = batch, judge, progress
        self.fitter = Fitter(batch.store, batch.references, judge.labels)

    def run(self, plan: Plan, watch: Watcher = unwatched) -> Outcomes:
        by_vote = plan[plan.outputs["posteriors"]].method.function is knn

        def read(row: int, answer: Answer) -> tuple[Any, ...]:
            watch(row, answer.distances)
            found = self.batch.candidates(row), answer.distances, answer.posteriors
            return self.judge.result(row, *found, by_vote=by_vote, unfamiliar=answer.unfamiliar)

        results = np.empty(len(self.batch.samples), RESULT)
        for row, result in self.answers(plan, read):
            results[row] = result
        return self.outcomes(results)

    def answers(self, plan: Plan, read: Callable[[int, Answer], T]) -> Iterator[tuple[int, T]]:
        """Each sample's row with what ``read`` makes of its answer, fold by fold."""
        done = 0
        for model, rows in self._models(plan):
            for start in range(0, len(rows), CHUNK):
                chunk = rows[start : start + CHUNK].tolist()
                values = self.batch.answers(model, self.judge.labels, chunk, read)
                done += len(chunk)
                self.progress(done, len(self.batch.samples), "Classifying")
                yield from zip(chunk, values, strict=True)

    def outcomes(self, results: NDArray[Any]) -> Outcomes:
        judge, batch = self.judge, self.batch
        return Outcomes(
            np.array(judge.names, str),
            batch.samples.ids,
            judge.truth,
            batch.references.ids,
            judge.labels.classes,
            results,
        )

    def _models(self, plan: Plan) -> Iterator[tuple[Model, Rows]]:
        everyone = np.arange(len(self.batch.samples))
        plan = plan.for_size(0 if self.batch.exhaustive else len(self.batch.references))
        learns = plan.screens or any(step.supervised for step in plan.in_scope(Scope.FIT))
        if not learns or not self._related(everyone).any():
            yield self._fit(plan, None), everyone
            return
        for fold in np.unique(self._folds):
            rows = np.flatnonzero(self._folds == fold)
            yield self._fit(plan, self._related(rows)), rows

    def _fit(self, plan: Plan, hidden: NDArray[np.bool_] | None) -> Model:
        """A hidden reference is no prototype, even if it was picked."""
        labels = self.judge.labels
        model = self.fitter.fit(plan, labels, hidden)
        shown = labels if hidden is None else labels.without(hidden)
        return with_picks(model, self.batch.store, self.batch.references, shown)

    def _related(self, rows: Rows) -> NDArray[np.bool_]:
        """The references that are left out for any of these samples."""
        samples, references = self.batch.samples.take(rows), self.batch.references
        copies = self.batch.copies()
        others = [copies[image] for image in samples.ids.tolist() if image in copies]
        related = np.isin(references.digests, np.concatenate([samples.digests, *others]))
        if self.batch.leave_out_patient:
            related |= np.isin(references.groups, samples.groups)
        return related

    @cached_property
    def _folds(self) -> Rows:
        """Patients get their folds in the order of their digests, so every machine agrees."""
        samples = self.batch.samples
        groups = samples.groups if self.batch.leave_out_patient else samples.digests
        order = samples.drawn(len(samples))
        distinct, first = np.unique(groups[order], return_index=True)
        return np.asarray(first.argsort().argsort()[np.searchsorted(distinct, groups)] % FOLDS)
