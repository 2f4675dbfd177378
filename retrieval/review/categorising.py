"""The likely categories of images that are in the archive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from features.codes import Level
from features.engine.batch import Batch
from features.engine.executor import Answer
from features.engine.store import Numbers
from features.explanation.carriers import carriers
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.roster import Roster
from retrieval.pipeline.searcher import searcher_for
from retrieval.pipeline.store import DatabaseStore

#: A category is kept if it is the likeliest, or this likely and among the ``MOST`` likeliest.
LEAST, MOST = 0.05, 5
#: So many of a category's nearest images tell how many categories such an image has.
WITNESSES = 5

T = TypeVar("T")


def _likeliest(row: int, found: Answer) -> tuple[str, float] | None:
    return None if found.unfamiliar else next(iter(found.posteriors.ranked()), None)


@dataclass
class Categoriser:
    """Classifies with the collection's default experiment, against its labelled images.

    Raises Preparing or EmptyCollection.
    """

    collection: Collection
    leave_out_patient: bool = False

    def __post_init__(self) -> None:
        self.searcher = searcher_for(self.collection, current_default(self.collection))

    def likelihoods(self, images: Numbers) -> dict[int, dict[str, float]]:
        """By id, each likely category with the probability that the image is a member, best first.

        An unfamiliar image has none, nor has one without any labelled image to compare with.
        Images that cannot be searched are left out. Raises StepFailed.
        """
        found = self._answers(images, Level.LABEL, self._memberships)
        return {pk: likely or {} for pk, likely in found.items()}

    def regions(self, images: Numbers) -> dict[int, tuple[str, float] | None]:
        """Likewise the likeliest region with its posterior, or None."""
        return self._answers(images, Level.REGION, _likeliest)

    def _answers(
        self, images: Numbers, level: Level, read: Callable[[int, Answer], T]
    ) -> dict[int, T | None]:
        everything = self.searcher.roster.images
        samples = everything.take(np.flatnonzero(np.isin(everything.ids, images)))
        store = DatabaseStore([self.collection], keep_matrices=False)
        batch = Batch(store, samples, self._voters.images, self.leave_out_patient, exhaustive=False)
        found: dict[int, T | None] = dict.fromkeys(samples.ids.tolist())
        if rows := [row for row in range(len(samples)) if len(batch.candidates(row))]:
            model, labels = self.searcher.models[level], self._voters.labels(level)
            answers = batch.answers(model, labels, rows, read)
            found.update(zip(samples.ids[rows].tolist(), answers, strict=True))
        return found

    @cached_property
    def _voters(self) -> Roster:
        """Unlabelled references would only crowd these out of a shortlist."""
        roster = self.searcher.roster
        return roster.only(roster.labels(Level.LABEL).labelled)

    @cached_property
    def _label_counts(self) -> NDArray[np.intp]:
        return np.bincount(np.searchsorted(self._voters.images.ids, self._voters.links["image"]))

    def _memberships(self, row: int, found: Answer) -> dict[str, float]:
        """An image with two labels gives each half a vote, so a posterior of 0.5 means both."""
        if found.unfamiliar:
            return {}
        posteriors, likely = found.posteriors, {}
        for number in posteriors.ranking[:MOST].tolist():
            counts = self._label_counts[carriers(found, number, WITNESSES)]
            factor = counts.mean() if len(counts) else 1
            likely[posteriors.names[number]] = min(posteriors.probabilities[number] * factor, 1)
        ranked = sorted(likely.items(), key=lambda item: -item[1])
        return {name: float(p) for rank, (name, p) in enumerate(ranked) if p >= LEAST or not rank}
