"""Starts runs, carries them out, keeps their matrices and reads them back."""

import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction

from features.engine.batch import MATRIX_ENTRIES, Batch
from features.engine.executor import StepFailed
from features.engine.methods import Setting, Unavailable
from features.engine.network import NetworkError
from features.engine.values import Distances
from features.errors import UserError
from features.evaluation.evaluator import Evaluator, Watcher, unwatched
from features.evaluation.metrics import summary
from features.evaluation.outcomes import Outcomes
from retrieval.accounts.models import User
from retrieval.archive.categories import code_table
from retrieval.archive.models import Image
from retrieval.evaluation import matrices
from retrieval.evaluation.models import Run, Upload
from retrieval.evaluation.protocol import Protocol, Refused
from retrieval.jobs import runner
from retrieval.jobs.handlers import handler
from retrieval.pipeline.encoding import pack_fit, unpack_fit
from retrieval.pipeline.experiments import Experiment, origin_of
from retrieval.pipeline.matrices import save_matrix
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.runner import Progress


def with_matrix(
    run: Run, batch: Batch, evaluate: Callable[[Watcher], Outcomes]
) -> tuple[Outcomes, int]:
    """The outcomes, and the id of the matrix. A pair that was left out or not ranked is NaN."""
    ids = batch.samples.ids, batch.references.ids
    shape = len(batch.samples), len(batch.references)
    if shape[0] * shape[1] > MATRIX_ENTRIES:
        raise Refused(f"A matrix of more than {MATRIX_ENTRIES:,} pairs cannot be kept.")
    # Rows arrive fold by fold, so they wait in a file until all are there.
    with tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR) as file:
        values = np.memmap(file, np.float32, "w+", shape=shape)

        def note(row: int, distances: Distances) -> None:
            ranked = len(distances.candidates)
            values[row] = np.nan
            values[row, distances.candidates.rows[:ranked]] = distances.values[:ranked]

        outcomes = evaluate(note)
        matrix = save_matrix(uuid.uuid4().hex, [run.collection, run.test_collection], *ids, values)
    run.refresh_from_db(fields=["origin"])  # The experiment may have been deleted meanwhile.
    access = {"owner": run.owner, "guarded": run.guarded, "origin": run.origin}
    Upload.objects.create(matrix=matrix, name=f"Run {run.pk}: {run}"[:100], **access)
    return outcomes, matrix.pk


def start(
    trial: Protocol,
    experiment: Experiment,
    parameters: Mapping[str, Setting],
    owner: User | None = None,
    keep_matrix: bool = False,
) -> Run:
    """Queue a run of an experiment that has ``parameters`` bound. Raises Refused."""
    what = {"network": experiment.network.as_dict(), **origin_of(experiment)}
    return _queue(trial, owner, experiment.name, parameters, keep_matrix, **what)


def start_matrices(
    trial: Protocol,
    weighted: Sequence[tuple[ResultMatrix, float]],
    parameters: Mapping[str, Setting],
    owner: User | None = None,
    keep_matrix: bool = False,
) -> Run:
    """Queue a run of one result matrix, or of a weighted combination. Raises Refused."""
    matrices.check(weighted, parameters)
    name = " + ".join(
        f"{weight:g} {matrices.name_of(matrix)}" if len(weighted) > 1 else matrices.name_of(matrix)
        for matrix, weight in weighted
    )
    parts = [(matrix.pk, weight) for matrix, weight in weighted]
    guarded = not all(matrices.is_public(matrix, trial) for matrix, _ in weighted)
    return _queue(trial, owner, name, parameters, keep_matrix, matrices=parts, guarded=guarded)


def _queue(
    trial: Protocol,
    owner: User | None,
    name: str,
    parameters: Mapping[str, Setting],
    keep_matrix: bool,
    **what: Any,
) -> Run:
    trial.rosters()
    handler, arguments = "evaluate", {"keep_matrix": keep_matrix}
    return Run.queue(handler, trial, owner, arguments, name=name, parameters=parameters, **what)


@handler("evaluate")
def evaluation_job(job: runner.Run, pk: int, keep_matrix: bool = False) -> dict[str, Any]:
    try:
        run = Run.objects.get(pk=pk)
        trial = run.trial
        wanted = len(trial.rosters()[0])
        evaluator, evaluate = _evaluation(run, trial, job.report)
        if keep_matrix:
            outcomes, matrix = with_matrix(run, evaluator.batch, evaluate)
        else:
            outcomes, matrix = evaluate(unwatched), None
    except Run.DoesNotExist:
        raise UserError("The run was deleted.") from None
    except (Refused, StepFailed, Unavailable, NetworkError) as error:
        raise UserError(str(error)) from None
    notes = {
        "unscored": trial.unscored(),
        "skipped": max(wanted - len(outcomes), 0),
        "code_table": code_table() is not None,
        "deleted": 0,
        "matrix": matrix,
    }
    Run.objects.filter(pk=pk).update(**_stored(outcomes, notes))
    return {"run": pk}


def _evaluation(
    run: Run, trial: Protocol, progress: Progress
) -> tuple[Evaluator, Callable[[Watcher], Outcomes]]:
    if not run.network:
        return matrices.evaluation(trial, run.matrices, run.parameters, progress)
    plan = Experiment.of(run.name, run.network).plan
    evaluator = trial.evaluator([plan], progress)
    return evaluator, partial(evaluator.run, plan)


def outcomes_of(run: Run) -> Outcomes:
    """A finished run's outcomes, without the images that were deleted since."""
    if run.stale:
        _prune(run.pk)
        run.refresh_from_db(fields=["figures", "notes", "outcomes", "stale"])
    return _unpacked(run)


def prune_runs() -> None:
    """A chore: takes deleted images out of the runs that nobody has opened since."""
    for pk in Run.objects.filter(stale=True).exclude(outcomes=None).values_list("pk", flat=True):
        _prune(pk)


def _prune(pk: int) -> None:
    with transaction.atomic():
        for run in Run.objects.select_for_update().filter(pk=pk, stale=True):
            images = Image.objects.filter(
                collection__in=[run.collection_id, run.test_collection_id]
            )
            before = _unpacked(run)
            after = before.only(np.array(list(images.values_list("pk", flat=True)), np.int64))
            notes = run.notes | {"deleted": run.notes["deleted"] + len(before) - len(after)}
            Run.objects.filter(pk=pk).update(stale=False, **_stored(after, notes))


def _stored(outcomes: Outcomes, notes: dict[str, Any]) -> dict[str, Any]:
    return {"figures": summary(outcomes), "notes": notes, "outcomes": pack_fit(outcomes.arrays())}


def _unpacked(run: Run) -> Outcomes:
    return Outcomes(**unpack_fit(bytes(run.outcomes or b"")))
