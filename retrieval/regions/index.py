"""A collection's region index: turning it on and off, its cost, and its categories' prototypes."""

import math
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from rest_framework.exceptions import ValidationError

from features.codes import Level
from features.engine import memory
from features.engine.executor import compute
from features.engine.plan import Plan, Scope
from features.engine.store import Numbers
from features.imaging import UnreadableImage
from features.regions.blobs import Blob, read_blobs
from features.regions.registration import Prototype, prototypes_in
from retrieval.accounts.models import User
from retrieval.archive.decoding import decode_original
from retrieval.archive.models import Category, Collection
from retrieval.jobs.models import Job, State
from retrieval.jobs.runner import resting, submit
from retrieval.pipeline.experiments import Experiment, find
from retrieval.pipeline.jobs import run_key, submit_run
from retrieval.pipeline.searcher import Searcher, searcher_for
from retrieval.search.queries import Example

#: The cost is measured on this many images.
TRIED = 6
#: A feature takes its size once in the index, and 1.3 times in the database.
COPIES = 2.3
#: The collectors whose features the default experiment does not keep.
OWN = "all_blobs", "all_patches", "icons"


@dataclass(frozen=True)
class Cost:
    images: int
    seconds: float
    #: In the database and in the index together.
    bytes: int

    @property
    def minutes(self) -> int:
        return math.ceil(self.seconds / 60)


def experiment() -> Experiment:
    return find("regions")


def is_on(collection: Collection) -> bool:
    regions = experiment()
    return not regions.obstacle and collection.preparations.filter(plan=regions.plan.key).exists()


def turn_on(collection: Collection, admin: User) -> Job:
    """Raises ValidationError."""
    _check(collection)
    return submit_run(collection, experiment(), admin)


def turn_off(collection: Collection) -> None:
    """Keeps the names and the features, which are deleted only with their images."""
    if is_on(collection):
        collection.preparations.filter(plan=experiment().plan.key).delete()


def submit_refit(collection: Collection) -> None:
    arguments, key = {"collection": collection.pk}, f"refit regions {collection.uuid}"
    if not resting(key=key):
        title = "Choosing new prototypes"
        submit("index-regions", arguments, title=title, collection=collection, key=key)


def last_job(collection: Collection) -> Job | None:
    """The last job that was to turn it on, unless it succeeded."""
    job = (
        Job.objects.filter(key__startswith=run_key(collection, experiment())).order_by("pk").last()
    )
    return job if job and job.state != State.DONE else None


def cost(collection: Collection) -> Cost:
    """Measured on a few of its images, of which nothing is stored. Raises ValidationError."""
    _check(collection)
    plan, images = Plan.upto(experiment().network, OWN), collection.images.filter(held=False)
    times, size = [], 0
    for image in images.order_by("digest")[:TRIED]:
        with suppress(UnreadableImage, FileNotFoundError):
            start = time.perf_counter()
            shared = memory.Collection([decode_original(image).pixels]).shared(plan)
            times.append(time.perf_counter() - start)
            size = sum(shared[step.name].data.nbytes for step in plan.in_scope(Scope.REFERENCES))
    if not times:
        raise ValidationError("The collection's originals cannot be read. Run irma verify_archive.")
    # The median passes over the first image, which also loads the encoder.
    count, each = images.count(), sorted(times)[(len(times) - 1) // 2]
    return Cost(count, count * each, round(COPIES * count * size))


def _check(collection: Collection) -> None:
    if reason := experiment().obstacle:
        raise ValidationError(reason)
    if not collection.images.filter(held=False).exists():
        raise ValidationError(f"The collection {collection.name} has no images yet.")


class Indexed:
    """A collection's region index as it is now, with its categories' prototypes."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher, self.model = searcher, searcher.models[Level.LABEL]
        self.roster, self.ids = searcher.roster, searcher.roster.images.ids

    @classmethod
    def of(cls, collection: Collection) -> "Indexed":
        """Raises Preparing, EmptyCollection or Unavailable."""
        return cls(searcher_for(collection, experiment()))

    def features(self, image: int) -> Prototype:
        row, collected = int(np.searchsorted(self.ids, image)), self.searcher.references
        return collected["icons"][row], collected["aspects"][row], collected["all_patches"][row]

    def blobs(self, example: Example) -> list[Blob]:
        known = {**self.model.fits, **example.known(self.model)}
        return read_blobs(compute(self.model.plan, "blobs", known))

    def prototypes(self) -> dict[Category, int]:
        """Each labelled category's prototype. Where the fit's has gone, it is the oldest image."""
        fitted, members = prototypes_in(self.model.fits["prototypes"]), defaultdict(list)
        for image, category, _ in np.sort(self.roster.links).tolist():
            members[self.roster.categories[category]].append(image)
        found = {
            category: self._showing(fitted.get(category.text), np.array(ids)) or ids[0]
            for category, ids in members.items()
        }
        return found | self.roster.picks

    def has_lost_a_prototype(self) -> bool:
        """Whether the fit holds the icon of an image that was deleted, held or masked since."""
        fitted = prototypes_in(self.searcher.fitted[Level.LABEL].fits["prototypes"])
        return not all(self._showing(prototype, self.ids) for prototype in fitted.values())

    def _showing(self, prototype: Prototype | None, ids: Numbers) -> int | None:
        """The first of these images whose icon is the prototype's."""
        if prototype is None:
            return None
        rows, icons = np.searchsorted(self.ids, ids), self.searcher.references["icons"]
        middle = len(prototype[0]) // 2
        alike = icons.data[icons.slots[rows], middle, middle] == prototype[0][middle, middle]
        same = (row for row in rows[alike] if np.array_equal(icons[row], prototype[0]))
        return next((int(self.ids[row]) for row in same), None)
