"""The jobs that compute evaluations."""

from collections.abc import Callable
from functools import partial
from typing import Any

from features.errors import UserError
from retrieval.evaluation import findings, grid_search, papers, runs
from retrieval.evaluation.models import EvaluationJob, FindingsRun, Optimisation, Reproduction, Run
from retrieval.evaluation.protocol import SamplesDeleted
from retrieval.jobs import runner
from retrieval.jobs.handlers import handler


@handler("evaluate")
def run_job(job: runner.Run, pk: int, keep_matrix: bool = False) -> dict[str, Any]:
    return _store(Run, pk, partial(runs.compute, job, keep_matrix=keep_matrix))


@handler("evaluate-findings")
def findings_job(job: runner.Run, pk: int) -> dict[str, Any]:
    return _store(FindingsRun, pk, partial(findings.compute, job))


@handler("grid-search")
def grid_search_job(job: runner.Run, pk: int) -> dict[str, Any]:
    return _store(Optimisation, pk, partial(grid_search.compute, job))


@handler("papers")
def papers_job(job: runner.Run, pk: int) -> dict[str, Any]:
    return _store(Reproduction, pk, partial(papers.compute, job))


def _store(
    kind: type[EvaluationJob], pk: int, compute: Callable[[Any], dict[str, Any]]
) -> dict[str, Any]:
    """Stores the fields that ``compute`` returns for the row, and returns the job's result."""
    row = kind._default_manager.filter(pk=pk)
    while True:
        try:
            row.update(**compute(row.get()))
            return {kind.__name__.lower(): pk}
        except SamplesDeleted:
            continue  # It starts again with the images that are left.
        except kind.DoesNotExist:
            raise UserError(f"The {kind._meta.verbose_name} was deleted.") from None
