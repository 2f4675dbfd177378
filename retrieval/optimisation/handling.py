"""What the jobs of all studies share."""

from collections.abc import Callable
from typing import Any, TypeVar

from features.engine.executor import StepFailed
from features.engine.methods import Unavailable
from features.engine.network import NetworkError
from retrieval.evaluation.trial import Refused
from retrieval.jobs.runner import JobFailed
from retrieval.optimisation.models import Optimisation, Reproduction

S = TypeVar("S", Optimisation, Reproduction)


def carry_out(kind: type[S], pk: int, work: Callable[[S], dict[str, Any]]) -> dict[str, Any]:
    """Keep what ``work`` gives as the study's result, and give the job's."""
    row = kind._default_manager.filter(pk=pk)
    if (study := row.first()) is None:
        raise JobFailed("It was deleted.")
    try:
        row.update(result=work(study))
    except (Refused, StepFailed, Unavailable, NetworkError) as error:
        raise JobFailed(str(error)) from None
    return {kind.__name__.lower(): pk}
