"""Which images are classified against which, and by whose labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from features.codes import Level
from features.engine.batch import Batch
from features.engine.executor import Model
from features.engine.plan import Plan
from features.errors import UserError
from features.evaluation.evaluator import Evaluator
from features.evaluation.judge import Judge
from features.evaluation.outcomes import Outcomes
from retrieval.archive.categories import code_table, key_of
from retrieval.archive.models import VOTING, Collection, Label, Source
from retrieval.pipeline.preparation import computable
from retrieval.pipeline.roster import DELETED, Roster, current_digests
from retrieval.pipeline.runner import Progress, no_progress
from retrieval.pipeline.store import DatabaseStore

LEAVE_OUT = ("patient", "image")


class SamplesDeleted(Exception):
    """A sample was deleted during a job whose figures must all cover the same samples."""


@dataclass(frozen=True)
class Protocol:
    """Samples from ``test_collection`` against references from ``collection``.

    Without splits, the whole collection takes part. Samples are scored by their labels from
    ``sources``. References vote with those, and with labels that a person confirmed.
    """

    collection: Collection
    test_collection: Collection
    level: str = Level.LABEL
    split: Sequence[str] = ()
    reference_split: Sequence[str] = ()
    leave_out: str = "patient"
    sources: Sequence[str] = (Source.IMPORTED,)
    shortlist: bool = False

    def options(self) -> dict[str, Any]:
        """All but the collections, for JSON."""
        return {k: v for k, v in vars(self).items() if not isinstance(v, Collection)}

    def rosters(self) -> tuple[Roster, Roster]:
        """The samples and the references as they are now."""
        samples = self._roster(self.test_collection, self.split, self.sources)
        voting = {*self.sources, Source.CONFIRMED}
        references = self._roster(self.collection, self.reference_split, voting)
        return samples.only(samples.labels(Level(self.level)).labelled), references

    def evaluator(self, plans: Sequence[Plan], progress: Progress = no_progress) -> Evaluator:
        """An evaluator over the images whose features these plans can compute."""

        def usable(store: DatabaseStore, roster: Roster, is_samples: bool) -> Roster:
            for plan in plans:
                # A shortlist's features are left for the evaluator, which may not need them.
                roster = computable(store, Model(plan.for_size(0)), roster)
            return roster

        return self.narrowed(usable, progress)

    def narrowed(
        self, usable: Callable[[DatabaseStore, Roster, bool], Roster], progress: Progress
    ) -> Evaluator:
        """An evaluator over what ``usable`` leaves of the samples and of the references."""
        store = DatabaseStore([*dict.fromkeys([self.collection, self.test_collection])], progress)
        samples, references = self.rosters()
        references, samples = usable(store, references, False), usable(store, samples, True)
        patient, level = self.leave_out == "patient", Level(self.level)
        batch = Batch(store, samples.images, references.images, patient, not self.shortlist)
        labels = references.labels(level)
        rows = range(len(samples))
        voted = np.array([labels.labelled[batch.candidates(row).rows].any() for row in rows], bool)
        samples = samples.only(voted)
        if not len(samples):
            raise UserError(
                f"No sample has a labelled reference once its own {self.leave_out} is left out."
            )
        judge = Judge(samples.labels(level), labels, key_of, code_table())
        return Evaluator(replace(batch, samples=samples.images), judge, progress)

    def unscored(self) -> dict[str, int]:
        """Counts, by source, the test images whose labels all come from sources not scored."""
        images = self.test_collection.images.filter(held=False)
        if self.split:
            images = images.filter(split__in=self.split)
        others = images.exclude(labels__source__in=self.sources)
        return {
            source: count
            for source in VOTING
            if source not in self.sources
            and (count := others.filter(labels__source=source).distinct().count())
        }

    def _roster(
        self, collection: Collection, splits: Sequence[str], sources: Sequence[str] | set[str]
    ) -> Roster:
        roster = Roster.read(collection, sources=sources)
        if not len(roster):
            raise UserError(f"The collection {collection} has no images.")
        if splits:
            _check_splits(collection, splits)
            members = collection.images.filter(split__in=splits).values_list("pk", flat=True)
            roster = roster.only(np.isin(roster.images.ids, list(members)))
        if not len(roster.links):
            raise UserError(_no_labels(collection, splits, self.sources))
        if not roster.labels(Level(self.level)).labelled.any():
            raise UserError(
                f"No label in {collection} has a class at the level {self.level}. "
                "Clutter has none, and an axis needs IRMA codes."
            )
        return roster


def check_samples(evaluator: Evaluator) -> None:
    """Raises SamplesDeleted if one is gone, as it may have been scored on stand-in features."""
    if (current_digests(evaluator.batch.samples.ids) == DELETED).any():
        raise SamplesDeleted


def without_deleted(outcomes: Outcomes) -> Outcomes:
    images = np.union1d(outcomes.samples, outcomes.references)
    return outcomes.only(images[current_digests(images) != DELETED])


def _check_splits(collection: Collection, splits: Sequence[str]) -> None:
    known = sorted(collection.images.exclude(split="").values_list("split", flat=True).distinct())
    if unknown := [split for split in splits if split not in known]:
        have = f"Its splits are: {', '.join(known)}." if known else "It has no splits."
        raise UserError(f"The collection {collection} has no split named {unknown[0]}. {have}")


def _no_labels(collection: Collection, splits: Sequence[str], sources: Sequence[str]) -> str:
    labels = Label.objects.filter(image__collection=collection, source__in=VOTING)
    labels = labels.filter(image__split__in=splits) if splits else labels
    where = f"{collection} ({' + '.join(splits)})" if splits else collection
    if others := sorted(labels.values_list("source", flat=True).distinct()):
        return (
            f"The collection {where} has no {' or '.join(sources)} labels. "
            f"To use those that it has, give the label sources {','.join(others)}."
        )
    return f"The collection {where} has no labels. An admin can import them from a table."
