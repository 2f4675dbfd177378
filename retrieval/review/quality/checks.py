"""The job that keeps a collection's quality list up to date, and when it is due."""

from contextlib import suppress
from datetime import timedelta

from django.urls import reverse
from django.utils.http import urlencode

from features.engine.methods import Unavailable
from retrieval.accounts.models import User
from retrieval.archive.models import Collection
from retrieval.jobs import runner as jobs
from retrieval.jobs.models import Job, State
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.store import ATTEMPTS
from retrieval.review.models import QualityCheck
from retrieval.review.quality import suspicions
from retrieval.review.quality.checker import Checker, needs_fit, state_of

HANDLER = "check-quality"
#: After a failed job, a chore waits this long.
RETRY = timedelta(hours=1)


def is_due(collection: Collection, thrifty: bool = False) -> bool:
    """With ``thrifty``, a fit that the collection has outgrown serves until its rest is over."""
    if (state := state_of(collection)) is None:
        return collection.images.filter(held=False).exists()
    behind = state.position is not None or state.revision < collection.revision
    return behind or needs_fit(collection, state, thrifty)


def submit(collection: Collection, owner: User | None = None, thrifty: bool = False) -> Job:
    return jobs.submit(
        HANDLER,
        {"collection": collection.pk, "thrifty": thrifty},
        title=f"Checking the quality of {collection.name}",
        owner=owner,
        collection=collection,
        key=_key(collection),
        link=f"{reverse('review-quality')}?{urlencode({'collection': collection.name})}",
    )


def _key(collection: Collection) -> str:
    return f"quality {collection.uuid}"


def submit_due(collection: Collection, thrifty: bool = False) -> Job | None:
    """The job that the list waits for, or the one that has lately failed or was cancelled."""
    if not is_due(collection, thrifty):
        return None
    return jobs.resting(RETRY, key=_key(collection)) or submit(collection, thrifty=thrifty)


def submit_all() -> None:
    """A chore. A collection is left alone while an import fills it."""
    importing = Job.objects.filter(handler="import", state=State.RUNNING)
    busy = set(importing.values_list("collection", flat=True))
    for collection in Collection.objects.filter(revision__gt=0):
        if collection.pk not in busy:
            with suppress(Unavailable):
                submit_due(collection, thrifty=True)


def check_now(collection: Collection) -> None:
    """For a command. The job that it finds running may be about to end, and so a second follows."""
    for _ in range(ATTEMPTS):
        collection.refresh_from_db()
        if not is_due(collection):
            return
        jobs.finish(submit(collection))


def bring_up_to_date(collection: Collection, progress: Progress, thrifty: bool) -> dict[str, int]:
    checked = 0
    for _ in range(ATTEMPTS):
        collection.refresh_from_db()
        if not is_due(collection, thrifty):
            break
        with suppress(QualityCheck.DoesNotExist):  # An image was deleted, and the fit with it.
            checked += Checker(collection, progress).advance(thrifty)
    return {"checked": checked, "suspicions": suspicions.waiting(collection).count()}
