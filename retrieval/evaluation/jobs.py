"""The jobs of evaluations."""

from collections.abc import Callable
from typing import Any, TypeVar

from features.engine.executor import StepFailed
from features.engine.methods import Unavailable
from features.engine.network import NetworkError
from features.errors import UserError
from retrieval.evaluation.models import Optimisation, Reproduction
from retrieval.evaluation.protocol import Refused

S = TypeVar("S", Optimisation, Reproduction)


def carry_out(kind: type[S], pk: int, work: Callable[[S], dict[str, Any]]) -> dict[str, Any]:
    """Keep what ``work`` gives as the study's result, and give the job's."""
    row = kind._default_manager.filter(pk=pk)
    if (study := row.first()) is None:
        raise UserError("It was deleted.")
    try:
        row.update(result=work(study))
    except (Refused, StepFailed, Unavailable, NetworkError) as error:
        raise UserError(str(error)) from None
    return {kind.__name__.lower(): pk}


# TODO: move the handlers here.
for _name in ["runs", "grid_search", "papers"]:
    __import__(f"retrieval.evaluation.{_name}")
