"""Turns the search by region on and off in a collection, and tells what it would cost."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

from rest_framework.exceptions import ValidationError

from features.engine import memory
from features.engine.plan import Plan, Scope
from features.imaging import UnreadableImage
from retrieval.accounts.models import User
from retrieval.archive.decoding import decode_original
from retrieval.archive.models import Collection
from retrieval.jobs.models import Job, State
from retrieval.jobs.runner import Run, submit
from retrieval.pipeline.experiments import Experiment, find
from retrieval.pipeline.preparation import expected_failures, prepare
from retrieval.pipeline.running import run_key, submit_run

TRIED = 6
#: A feature is in the index once, and in the database's pages, which are not full.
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
    """Names stay, and so do the features, until the images go."""
    if is_on(collection):
        collection.preparations.filter(plan=experiment().plan.key).delete()


def submit_refit(collection: Collection) -> None:
    arguments, key = {"collection": collection.pk}, f"refit regions {collection.uuid}"
    submit(
        f"{__name__}.refit",
        arguments,
        title="Choosing new prototypes",
        collection=collection,
        key=key,
    )


def refit(run: Run, collection: int) -> dict[str, int]:
    with expected_failures():
        found = Collection.objects.get(pk=collection)
        return prepare(found, experiment().plan, run.report, refit=True) if is_on(found) else {}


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
