"""The likely categories of archive images, and the job that keeps predicted labels up to date."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils.http import urlencode
from numpy.typing import NDArray

from features.codes import Level
from features.engine.batch import Batch
from features.engine.contexts import digest
from features.engine.executor import Answer
from features.engine.store import Numbers
from features.explanation.carriers import carriers
from retrieval.archive.categories import categories_for
from retrieval.archive.changes import changing
from retrieval.archive.images import BATCH
from retrieval.archive.labels import set_predictions
from retrieval.archive.models import VOTING, Collection, Label
from retrieval.core.batching import chunks, write_batches
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.jobs.runner import Run, resting, submit
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.roster import Roster, roster_of
from retrieval.pipeline.searcher import searcher_for
from retrieval.pipeline.store import DatabaseStore
from retrieval.review.models import Prediction, Sweep

#: A category is kept if it is the likeliest, or this likely and among the ``MOST`` likeliest.
LEAST, MOST = 0.05, 5
#: The number of labels that an image has is estimated from this many of its nearest images.
NEAREST = 5
#: This many images are classified at a time.
CHUNK = 512
#: Predictions are made again when a category has grown or shrunk by this factor.
GROWTH = 1.25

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
        """By id, the likeliest region with its posterior, or None for an unfamiliar image."""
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
        """The labelled images. Unlabelled references would crowd them out of a shortlist."""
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
            counts = self._label_counts[carriers(found, number, NEAREST)]
            factor = counts.mean() if len(counts) else 1
            likely[posteriors.names[number]] = min(posteriors.probabilities[number] * factor, 1)
        ranked = sorted(likely.items(), key=lambda item: -item[1])
        return {name: float(p) for rank, (name, p) in enumerate(ranked) if p >= LEAST or not rank}


def categorise_all() -> None:
    """A chore: starts the job for each collection that needs it."""
    for collection in Collection.objects.filter(revision__gt=0):
        if not resting(key=job_key(collection)):
            submit_categorising(collection)


def submit_categorising(collection: Collection) -> Job | None:
    """The job for the images that lack an up-to-date prediction, if there are any."""
    state = {"revision": collection.revision, "basis": _basis(collection)}
    if not state["basis"] or Sweep.objects.filter(collection=collection, **state).exists():
        return None
    if running := Job.objects.filter(key=job_key(collection), state__in=UNFINISHED).first():
        return running
    if not _due(collection, str(state["basis"])):
        Sweep.objects.update_or_create(collection=collection, defaults=state)
        return None
    return submit(
        "categorise",
        {"collection": collection.pk},
        title="Categorising unlabelled images",
        collection=collection,
        key=job_key(collection),
        link=f"{reverse('review')}?{urlencode({'collection': collection.name})}",
    )


def job_key(collection: Collection) -> str:
    return f"categorise {collection.uuid}"


def categorise(run: Run, collection: Collection) -> dict[str, int]:
    """Predicts the labels of the images that lack an up-to-date prediction."""
    state = {"revision": collection.revision, "basis": (basis := _basis(collection))}
    categoriser, due = Categoriser(collection), _due(collection, basis)
    counts = {"categorised": 0, "unfamiliar": 0}
    for number, chunk in enumerate(chunks(due, CHUNK)):
        run.report(number * CHUNK, len(due), "Classifying")
        found = categoriser.likelihoods(np.array(chunk))
        for batch in write_batches(found.items(), BATCH // 2):
            _store(collection, basis, dict(batch))
        for likelihoods in found.values():
            counts["categorised" if likelihoods else "unfamiliar"] += 1
    run.report(len(due), len(due))
    if not categoriser.searcher.behind:
        Sweep.objects.update_or_create(collection=collection, defaults=state)
    return counts


def _basis(collection: Collection) -> str:
    """A hash of all that predictions depend on. It is blank until the collection is prepared."""
    plan = current_default(collection).plan.key
    preparation = collection.preparations.filter(plan=plan).values_list("revision", "salts").first()
    if not preparation:
        return ""
    terms = collection.categories.exclude(meaning=None).order_by("pk").values_list("pk", "meaning")
    # Each of a category's first labels counts, but one more among hundreds changes little.
    used, counts = np.unique_counts(roster_of(collection).links["category"])
    sizes = (np.log(counts) // np.log(GROWTH)).astype(int)
    return digest(plan, preparation, list(terms), used.tolist(), sizes.tolist())


def _due(collection: Collection, basis: str) -> list[int]:
    images = collection.images.filter(held=False).order_by("pk")
    labelled = Exists(Label.objects.filter(image=OuterRef("pk"), source__in=VOTING))
    if not images.filter(labelled).exists():
        return []
    current = Exists(Prediction.objects.filter(image=OuterRef("pk"), basis=basis))
    return list(images.filter(~labelled, ~current).values_list("pk", flat=True))


def _store(collection: Collection, basis: str, found: dict[int, dict[str, float]]) -> None:
    with changing(collection):
        stored = set_predictions(collection, found)
        best = {pk: next(iter(found[pk]), "") for pk in stored}
        categories = categories_for(collection, filter(None, best.values()))
        Prediction.objects.filter(pk__in=stored).delete()
        Prediction.objects.bulk_create(
            Prediction(
                image_id=pk,
                collection=collection,
                basis=basis,
                best=categories.get(text),
                certainty=found[pk].get(text, 0),
            )
            for pk, text in best.items()
        )
