"""Runs: one experiment or some result matrices, evaluated once, with each sample's outcome."""

import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest

from features.engine.batch import MATRIX_ENTRIES, Batch
from features.engine.network import Network, NetworkError
from features.engine.values import Distances
from features.errors import UserError
from features.evaluation.evaluator import Evaluator, Watcher, unwatched
from features.evaluation.metrics import summary
from features.evaluation.outcomes import Outcomes
from retrieval.archive.categories import code_table
from retrieval.evaluation import findings, matrices
from retrieval.evaluation.models import FindingsRun, Run, Upload
from retrieval.evaluation.options import read_experiment, read_parameters, read_protocol
from retrieval.evaluation.protocol import Protocol, without_deleted
from retrieval.jobs import runner
from retrieval.pipeline.encoding import pack_fit, unpack_fit
from retrieval.pipeline.experiments import OF_RUN, Experiment, UnknownExperiment, find, origin_of
from retrieval.pipeline.matrices import save_matrix
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.runner import Progress


def start(given: Mapping[str, Any], request: HttpRequest | None = None) -> Run:
    """Queues a run. ``given`` holds ``RunOptions``, and a request limits what they may name."""
    protocol, parameters = read_protocol(given, request), read_parameters(given.get("set") or ())
    weighted = []
    if not given.get("matrix"):
        experiment = read_experiment(given, protocol, parameters, request)
        fields: dict[str, Any] = {"name": experiment.name, "network": experiment.network.as_dict()}
        fields |= origin_of(experiment)
    elif given.get("experiment"):
        raise UserError("Choose an experiment or result matrices, not both.")
    else:
        weighted = [matrices.read_weighted(text, request) for text in given["matrix"]]
        matrices.check(weighted, parameters)
        fields = _matrix_fields(weighted, protocol)
    samples, references = protocol.rosters()  # Missing labels are refused now, and not by the job.
    for matrix, _ in weighted:
        matrices.covered(matrix, samples, is_samples=True)
        matrices.covered(matrix, references, is_samples=False)
    arguments = {"keep_matrix": bool(given.get("keep_matrix"))}
    return Run.queue("evaluate", protocol, request, arguments, parameters=parameters, **fields)


def _matrix_fields(
    weighted: Sequence[tuple[ResultMatrix, float]], protocol: Protocol
) -> dict[str, Any]:
    name = " + ".join(
        f"{weight:g} {matrices.name_of(matrix)}" if len(weighted) > 1 else matrices.name_of(matrix)
        for matrix, weight in weighted
    )
    return {
        "name": name,
        "matrices": [(matrix.pk, weight) for matrix, weight in weighted],
        "guarded": not all(matrices.is_public(matrix, protocol) for matrix, _ in weighted),
    }


def compute(job: runner.Run, run: Run, keep_matrix: bool) -> dict[str, Any]:
    """Classifies the samples, and returns the fields to store."""
    protocol = run.protocol
    wanted = len(protocol.rosters()[0])
    evaluator, evaluate = _evaluation(run, protocol, job.report)
    if keep_matrix:
        outcomes, matrix = _with_matrix(run, evaluator.batch, evaluate)
    else:
        outcomes, matrix = evaluate(unwatched), None
    notes = {
        "unscored": protocol.unscored(),
        "skipped": max(wanted - len(outcomes), 0),
        "code_table": code_table() is not None,
        "deleted": 0,
        "matrix": matrix,
    }
    return _stored(outcomes, notes)


def _evaluation(
    run: Run, protocol: Protocol, progress: Progress
) -> tuple[Evaluator, Callable[[Watcher], Outcomes]]:
    if not run.network:
        return matrices.evaluation(protocol, run.matrices, run.parameters, progress)
    plan = Experiment.of(run.name, run.network).plan
    evaluator = protocol.evaluator([plan], progress)
    return evaluator, partial(evaluator.run, plan)


def _with_matrix(
    run: Run, batch: Batch, evaluate: Callable[[Watcher], Outcomes]
) -> tuple[Outcomes, int]:
    """Also saves the distances as a matrix, and returns its id. An unranked pair is NaN."""
    ids = batch.samples.ids, batch.references.ids
    shape = len(batch.samples), len(batch.references)
    if shape[0] * shape[1] > MATRIX_ENTRIES:
        raise UserError(f"A matrix of more than {MATRIX_ENTRIES:,} pairs cannot be kept.")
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


def is_superseded(run: Run) -> bool:
    """Whether the user's experiment that it evaluated has been replaced since."""
    if not (run.origin and run.network):
        return False
    try:
        now = Network(**run.origin.network.definition).bind(run.origin.settings)
        return now.bind(run.parameters) != Network(**run.network).bind({})
    except NetworkError:
        return True


def search_options(run: Run, request: HttpRequest) -> dict[str, str]:
    """The options with which a search ranks as the run did. The run must have a network."""
    try:
        same = find(run.name, request).network == Network(**run.network or {})
    except UnknownExperiment:
        same = False
    options, splits = run.options, run.options["reference_split"]
    wanted = {
        "collection": run.collection.name,
        "experiment": run.name if same else f"{run.name}{OF_RUN}{run.pk}",
        "level": options["level"],
        "exhaustive": "" if options["shortlist"] else "on",
        "patient": "other" if options["leave_out"] == "patient" else "",
        "split": splits[0] if len(splits) == 1 else "",
    }
    return {name: value for name, value in wanted.items() if value}


def form_values(run: Run) -> dict[str, str]:
    """The values with which the form repeats a run."""
    options = run.options
    wanted = {
        "experiment": run.name if run.network else "",
        "matrix": " ".join(f"{pk}:{weight:g}" for pk, weight in run.matrices),
        "set": " ".join(f"{key}={value}" for key, value in run.parameters.items()),
        "collection": run.collection.name,
        "test_collection": ""
        if run.test_collection == run.collection
        else run.test_collection.name,
        "level": options["level"],
        "split": "+".join(options["split"]),
        "reference_split": "+".join(options["reference_split"]),
        "leave_out": "image" if options["leave_out"] == "image" else "",
        "sources": "" if options["sources"] == ["imported"] else ",".join(options["sources"]),
        "shortlist": "on" if options["shortlist"] else "",
    }
    return {name: value for name, value in wanted.items() if value}


def same_task(first: Run, second: Run) -> bool:
    """Whether a sample that both runs have was given the same references and labels in each."""
    keys = ("reference_split", "leave_out", "sources")
    same_options = all(first.options[key] == second.options[key] for key in keys)
    return same_options and first.collection == second.collection


def differences(first: Run, second: Run) -> list[tuple[str, str, str]]:
    """Each option or node in which two runs differ, with its value in either."""
    ours, theirs = (
        {
            "Samples": run.samples_from,
            "References": run.references_from,
            "Left out": f"the sample's {run.options['leave_out']}",
            "Label sources": ", ".join(run.options["sources"]),
            "Shortlists": "used" if run.options["shortlist"] else "not used",
            **(Network(**run.network).in_words() if run.network else {"Matrices": str(run)}),
        }
        for run in (first, second)
    )
    keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    return [(key, ours.get(key, "none"), theirs.get(key, "none")) for key in keys]


def outcomes_of(run: Run) -> Outcomes:
    """A finished run's outcomes, without the images that were deleted since."""
    if run.stale:
        _prune(run.pk)
        run.refresh_from_db(fields=["figures", "notes", "outcomes", "stale"])
    return _unpacked(run)


def prune_runs() -> None:
    """Takes deleted images out of the runs that nobody has opened since. It runs as a chore."""
    for pk in Run.objects.filter(stale=True).exclude(outcomes=None).values_list("pk", flat=True):
        _prune(pk)
    for run in FindingsRun.objects.filter(stale=True).defer("outcomes"):
        findings.pruned(run)


def _prune(pk: int) -> None:
    with transaction.atomic():
        for run in Run.objects.select_for_update().filter(pk=pk, stale=True):
            Run.objects.filter(pk=pk).update(stale=False, **_stored(_unpacked(run), run.notes))


def _stored(outcomes: Outcomes, notes: dict[str, Any]) -> dict[str, Any]:
    """The fields of a run, without the images that have been deleted."""
    left = without_deleted(outcomes)
    notes = notes | {"deleted": notes["deleted"] + len(outcomes) - len(left)}
    return {"figures": summary(left), "notes": notes, "outcomes": pack_fit(left.arrays())}


def _unpacked(run: Run) -> Outcomes:
    return Outcomes(**unpack_fit(bytes(run.outcomes or b"")))
