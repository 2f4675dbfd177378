"""The slow part of a deletion, and other housekeeping.

A job removes the deleted images from fits, result matrices and runs. Index files are local to a
machine, so each machine sweeps its own.
"""

import logging
import time
import uuid
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache

import numpy as np
from django.contrib.sessions.backends.db import SessionStore
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.db.models import Q
from django.db.models.functions import Left
from django.utils import timezone

from features.engine.executor import StepFailed
from features.engine.store import Numbers
from retrieval.archive.changes import one_writer
from retrieval.archive.images import purge_deleted
from retrieval.archive.models import Collection, Image
from retrieval.evaluation.matrices import ids_of
from retrieval.evaluation.runs import prune_runs
from retrieval.jobs import leases
from retrieval.jobs.handlers import REPORT_SECONDS, handler
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.jobs.runner import Run, submit
from retrieval.operations.models import Clearing
from retrieval.pipeline.encoding import pack, unpack
from retrieval.pipeline.experiments import visible
from retrieval.pipeline.findings import prepare_findings
from retrieval.pipeline.index import ERASED, Index
from retrieval.pipeline.matrices import open_matrix, write_matrix
from retrieval.pipeline.models import Context, Fit, ResultMatrix
from retrieval.pipeline.preparation import prepare
from retrieval.pipeline.roster import numbers
from retrieval.pipeline.runner import Progress
from retrieval.search.saved_queries import empty_log

HANDLER = "clear-deleted"
#: The chore waits this long after a clearing, so that many deletions share one refit.
REST = timedelta(minutes=5)
WAITING = "Waiting for the clearing before it"
SWEEP_SECONDS = 60

log = logging.getLogger(__name__)


def submit_due() -> Job | None:
    """A job that clears up after all deletions so far, unless nothing is left to do."""
    if not _due():
        return None
    last = Job.objects.filter(handler=HANDLER, state__in=UNFINISHED).order_by("pk").last()
    if last and (last.state == Job.State.QUEUED or last.stage in ("", WAITING)):
        return last
    # A job that has begun its round has not seen the latest deletions.
    key = f"clear after {last.pk}" if last else "clear"
    return submit(HANDLER, {}, title="Clearing up after a deletion", key=key)


def submit_after_rest() -> Job | None:
    """A chore: starts any clearing that is still due, for example after a crash."""
    recent = Q(state__in=UNFINISHED) | Q(ended__gt=timezone.now() - REST)
    return submit_due() if _due() and not Job.objects.filter(recent, handler=HANDLER) else None


def _due() -> set[int]:
    """The ids of the collections that need a clearing."""
    return {
        *Clearing.objects.values_list("collection", flat=True),
        *Fit.objects.filter(outdated=True).values_list("collection", flat=True),
        *Collection.objects.filter(matrices__outdated=True).values_list("pk", flat=True),
    }


@handler(HANDLER)
def clearing_job(run: Run) -> dict[str, int]:
    """Clears up after the deletions so far. What is deleted meanwhile is left to the next job."""
    while Job.objects.filter(handler=HANDLER, state=Job.State.RUNNING, pk__lt=run.job.pk):
        run.report(0, 0, WAITING)
        time.sleep(REPORT_SECONDS)
        leases.sweep()
    run.report(0, 0, "Looking for fits")
    purge_deleted()
    for collection in Collection.objects.filter(pk__in=_due()):
        noted = list(Clearing.objects.filter(collection=collection).values("pk", "revision"))
        with suppress(Collection.DoesNotExist):
            _refit(collection, run.report)
        for matrix in collection.matrices.filter(context=None):
            _cut_out(matrix)
        for row in noted:
            Clearing.objects.filter(**row).delete()
    prune_runs()
    transaction.on_commit(empty_log)
    return {}


def _refit(collection: Collection, progress: Progress) -> None:
    """Replaces the fits that saw a deleted image. Queries go on with them until then."""
    outdated = _mark_outdated(collection)
    plans = {each.plan.key: each.plan for each in visible() if not each.obstacle}
    with suppress(StepFailed):
        prepare_findings(collection, progress)
    for key in _using(collection, outdated):
        refitted = False
        if key in plans:
            with suppress(StepFailed):  # The next query shows the reason.
                prepare(collection, plans[key], progress, refit=True)
                refitted = collection.images.filter(held=False).exists()
        if not refitted:
            collection.preparations.filter(plan=key).delete()
    with one_writer():
        # Another job may have swapped one of them in. That one stays marked for the next round.
        used = collection.preparations.values_list("contexts", flat=True)
        collection.fits.filter(context__key__in=outdated.difference(*used)).delete()


def _mark_outdated(collection: Collection) -> set[str]:
    """The contexts' keys of the fits that saw a picture which no image has any more."""
    fits = list(collection.fits.values_list("context__key", "members"))
    left = numbers(list(collection.images.values_list("digest", flat=True)))
    sound = {
        key for key, members in fits if members and np.isin(unpack(bytes(members)), left).all()
    }
    outdated = {key for key, _ in fits} - sound
    collection.fits.filter(context__key__in=outdated, outdated=False).update(outdated=True)
    collection.fits.filter(context__key__in=sound, outdated=True).update(outdated=False)
    return outdated


def _using(collection: Collection, contexts: set[str]) -> set[str]:
    """The plans that are prepared with one of these contexts."""
    prepared = collection.preparations.values_list("plan", "contexts")
    return {plan for plan, used in prepared if not contexts.isdisjoint(used)}


def _cut_out(matrix: ResultMatrix) -> None:
    """Rewrites an outside system's matrix without the rows and columns of deleted images."""
    left = list(Image.objects.filter(collection__matrices=matrix).values_list("pk", flat=True))
    samples, references = ids_of(matrix)
    rows, columns = np.isin(samples, left), np.isin(references, left)
    # Another clearing may be rewriting it too, and then gives it another key.
    row = ResultMatrix.objects.filter(pk=matrix.pk, key=matrix.key)
    if rows.all() and columns.all():
        row.filter(outdated=True).update(outdated=False)
        return
    try:
        values = open_matrix(matrix)
    except (OSError, ValueError):
        row.delete()
        return
    old, matrix.key = matrix.file_name, uuid.uuid4().hex
    blocks = (values[at, columns] for at in np.flatnonzero(rows))
    write_matrix(matrix.key, (int(rows.sum()), int(columns.sum())), blocks)
    kept = {"samples": pack(samples[rows]), "references": pack(references[columns])}
    unused = old if row.update(key=matrix.key, outdated=False, **kept) else matrix.file_name
    transaction.on_commit(lambda: default_storage.delete(unused))


def sweep() -> int:
    """Erases the index rows of pictures that no image has any more, and returns their number."""
    known, strays = np.append(_pictures(), ERASED), 0
    for key, index in Index.all().items():
        if not Context.objects.filter(key=key).exists():
            index.drop()
        elif not np.isin(index.map().keys, known).all():
            strays += index.keep_only(_pictures)
    return strays


def sweep_if_changed() -> None:
    """A chore: sweeps if a collection or the number of contexts has changed since the last time."""
    _sweep_once(tuple(Collection.objects.values_list("uuid", "revision")), Context.objects.count())


def keep_sweeping() -> None:
    """Runs in a thread of a web server, whose machine may have no worker."""
    while True:
        try:
            sweep_if_changed()
        except Exception:
            log.exception("The index could not be swept.")
        finally:
            connection.close()
        time.sleep(SWEEP_SECONDS)


@lru_cache(maxsize=1)
def _sweep_once(*state: object) -> None:
    sweep()


def _pictures() -> Numbers:
    return numbers(list(Image.objects.values_list(Left("digest", 16), flat=True)))


def clear_sessions() -> None:
    """A chore: deletes expired login sessions."""
    SessionStore.clear_expired()
