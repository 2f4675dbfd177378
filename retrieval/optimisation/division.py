"""Divides the images into those that choose a winner and those that it is reported on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from features.codes import Level
from features.engine.executor import Model
from features.engine.plan import Plan
from features.engine.store import Numbers
from features.evaluation.evaluator import Evaluator
from features.evaluation.optimiser import half
from retrieval.archive.models import Collection
from retrieval.evaluation.trial import Refused, Trial
from retrieval.pipeline.preparation import computable
from retrieval.pipeline.roster import Roster
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.store import DatabaseStore


def with_default_splits(trial: Trial, choose_on: Sequence[str]) -> tuple[Trial, Sequence[str]]:
    """Report on ``test`` and choose on ``development``, where the collection has them."""
    if trial.collection != trial.test_collection:
        return trial, choose_on
    known = set(trial.collection.images.values_list("split", flat=True).distinct())
    report_on = trial.split
    if not report_on and "test" in known and "test" not in choose_on and len(known) > 1:
        report_on = ["test"]
    if not choose_on and report_on and "development" in known - {*report_on}:
        choose_on = ["development"]
    if not report_on and (choose_on or trial.reference_split):
        raise Refused("Name the split to report on as well.")
    if shared := {*report_on} & {*choose_on, *trial.reference_split}:
        raise Refused(
            f"The split {min(shared)} is reported on, so it cannot take part in choosing."
        )
    return replace(trial, split=report_on), choose_on


@dataclass(frozen=True, eq=False)
class Division:
    """The reported images, their copies and their patients' other images have no part in the
    choice: not as samples, not as references, and not in any fit.
    """

    trial: Trial
    choose_on: Sequence[str]
    reported: Numbers
    #: The images of the trial's collection that may choose and vote.
    others: Numbers
    #: How many more there would be, were they not related to a reported one.
    withheld: int

    @classmethod
    def of(cls, trial: Trial, choose_on: Sequence[str], seed: int) -> "Division":
        """Raises Refused."""
        trial.rosters()
        pool, reported = (
            Roster.read(trial.collection).images,
            Roster.read(trial.test_collection).images,
        )
        if trial.split:
            inside = np.isin(reported.ids, _members(trial.test_collection, trial.split))
            reported = reported.take(np.flatnonzero(inside))
        elif trial.collection == trial.test_collection:
            reported = pool.take(np.flatnonzero(half(pool, seed)))
        related = np.isin(pool.digests, reported.digests) | np.isin(pool.groups, reported.groups)
        withheld = int((related & ~np.isin(pool.ids, reported.ids)).sum())
        division = cls(trial, choose_on, reported.ids, pool.ids[~related], withheld)
        for stage, samples, purpose in (
            (division._choosing, division.others, "choose on"),
            (trial, division.reported, "report on"),
        ):
            if not np.isin(stage.rosters()[0].images.ids, samples).any():
                raise Refused(f"No labelled image is left to {purpose}.")
        return division

    @property
    def _choosing(self) -> Trial:
        return replace(self.trial, test_collection=self.trial.collection, split=self.choose_on)

    def choosing(self, plan: Plan, progress: Progress) -> Evaluator:
        return self._evaluator(self._choosing, self.others, [plan], progress)

    def reporting(self, plans: Sequence[Plan], progress: Progress) -> Evaluator:
        return self._evaluator(self.trial, self.reported, plans, progress)

    def _evaluator(
        self, trial: Trial, samples: Numbers, plans: Sequence[Plan], progress: Progress
    ) -> Evaluator:
        def usable(store: DatabaseStore, roster: Roster, is_samples: bool) -> Roster:
            roster = roster.only(np.isin(roster.images.ids, samples if is_samples else self.others))
            if not len(roster.links) or not roster.labels(Level(trial.level)).labelled.any():
                raise Refused("No labelled reference is left beside the images to report on.")
            for plan in plans:
                roster = computable(store, Model(plan.for_size(0)), roster)
            return roster

        return trial.narrowed(usable, progress)


def _members(collection: Collection, splits: Sequence[str]) -> list[int]:
    return list(collection.images.filter(split__in=splits).values_list("pk", flat=True))
