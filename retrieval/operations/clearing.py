"""The slow part of a deletion: fits, result matrices and runs that were made with the images."""

import uuid
from contextlib import suppress

import numpy as np
from django.core.files.storage import default_storage
from django.db import transaction

from features.engine.executor import StepFailed
from retrieval.archive.models import Collection, Image
from retrieval.evaluation.matrices import ids_of
from retrieval.evaluation.runs import prune_runs
from retrieval.jobs.models import Job
from retrieval.jobs.runner import Run, submit
from retrieval.operations.models import Clearing
from retrieval.pipeline.encoding import pack, unpack
from retrieval.pipeline.experiments import visible
from retrieval.pipeline.matrices import open_matrix, write_matrix
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.preparation import prepare
from retrieval.pipeline.roster import numbers
from retrieval.pipeline.runner import Progress
from retrieval.search.keeping import empty_log


def submit_due() -> Job | None:
    """Also a chore, so that no crash and no way of deleting leaves a clearing undone."""
    if not Clearing.objects.exists():
        return None
    return submit(f"{__name__}.clearing_job", {}, title="Clearing up after a deletion", key="clear")


def clearing_job(run: Run) -> dict[str, int]:
    while due := Clearing.objects.select_related("collection").first():
        with suppress(Collection.DoesNotExist):
            _refit(due.collection, run.report)
        for matrix in due.collection.matrices.filter(context=None):
            _cut_out(matrix)
        # After another deletion meanwhile, the row stays for another round.
        Clearing.objects.filter(pk=due.pk, revision=due.revision).delete()
    prune_runs()
    transaction.on_commit(empty_log)
    return {}


def _refit(collection: Collection, progress: Progress) -> None:
    """Replaces the fits that saw a deleted image. Queries go on with them until then."""
    left = numbers(list(collection.images.values_list("digest", flat=True)))
    fits = collection.fits.values_list("context__key", "members")
    tainted = {
        key
        for key, members in fits
        if not (members and np.isin(unpack(bytes(members)), left).all())
    }
    plans = {each.plan.key: each.plan for each in visible() if not each.obstacle}
    for key in plans.keys() & _using(collection, tainted):
        with suppress(StepFailed):  # Its next query says why.
            prepare(collection, plans[key], progress, refit=True)
    collection.preparations.filter(plan__in=_using(collection, tainted)).delete()
    collection.fits.filter(context__key__in=tainted).delete()


def _using(collection: Collection, contexts: set[str]) -> set[str]:
    """The plans that are prepared with one of these contexts."""
    prepared = collection.preparations.values_list("plan", "contexts")
    return {plan for plan, used in prepared if not contexts.isdisjoint(used)}


def _cut_out(matrix: ResultMatrix) -> None:
    """Rewrites an outside system's matrix without the rows and columns of deleted images."""
    left = list(Image.objects.filter(collection__matrices=matrix).values_list("pk", flat=True))
    samples, references = ids_of(matrix)
    rows, columns = np.isin(samples, left), np.isin(references, left)
    if rows.all() and columns.all():
        return
    try:
        values = open_matrix(matrix)
    except (OSError, ValueError):
        matrix.delete()
        return
    old, matrix.key = matrix.file_name, uuid.uuid4().hex
    blocks = (values[row, columns] for row in np.flatnonzero(rows))
    write_matrix(matrix.key, (int(rows.sum()), int(columns.sum())), blocks)
    ResultMatrix.objects.filter(pk=matrix.pk).update(
        key=matrix.key, samples=pack(samples[rows]), references=pack(references[columns])
    )
    transaction.on_commit(lambda: default_storage.delete(old))
