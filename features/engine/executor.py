"""The one executor: it calls a plan's methods for one image or one query."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features import deadline
from features.engine.contexts import Context
from features.engine.network import BOX, ROOT
from features.engine.orientation import TurnPolicy
from features.engine.plan import Plan, Scope
from features.engine.types import WHOLE, Fit, Picture
from features.engine.values import Distances, Matches, Posteriors, Rows
from features.errors import UserError

#: An intermediate feature of at most this many bytes is kept; a larger one is computed again.
SMALL = 4096
#: The most bytes that a kept feature may have.
LARGE = 1 << 18
#: This many neighbours of a turned query may be its copies, if they lie within this share of the
#: mean distance.
SUSPECTS, NEAR = 3, 0.15

Values = dict[str, Any]


class StepFailed(UserError):
    """A method raised. The message names the node."""


def compute(plan: Plan, name: str, values: Values) -> Any:
    """The value of a step. ``values`` holds what is known, and gains what is computed."""
    if name == BOX:
        return values.get(BOX, WHOLE)
    if name not in values:
        step = plan[name]
        inputs = {port: compute(plan, source, values) for port, source in step.inputs.items()}
        values[name] = call(plan, name, inputs)
    return values[name]


def call(plan: Plan, name: str, inputs: Values) -> Any:
    step = plan[name]
    deadline.check()
    try:
        return step.method.function(**inputs, **step.settings)
    except deadline.OutOfTime:
        raise
    except Exception as error:
        raise StepFailed(f"{name}: {error}") from error


def extract(plan: Plan, targets: Iterable[str], known: Values) -> dict[str, NDArray[Any]]:
    """One image's new features that are worth keeping: the targets, and small ones on the way."""
    values, kept = dict(known), {}
    for name in targets:
        kept[name] = compute(plan, name, values)
        if kept[name].nbytes > LARGE:
            raise StepFailed(f"{name}: A feature may have {LARGE} bytes. Scale the picture first.")
    small = {name: value for name, value in values.items() if name not in known}
    return {name: value for name, value in small.items() if value.nbytes <= SMALL} | kept


@dataclass(frozen=True)
class Model:
    """A plan with the fits that are known so far."""

    plan: Plan
    fits: Mapping[str, Fit] = field(default_factory=dict)
    salts: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def contexts(self) -> dict[str, Context]:
        return self.plan.contexts(self.salts)

    def with_fit(self, name: str, salt: str, fit: Fit) -> "Model":
        return Model(self.plan, {**self.fits, name: fit}, {**self.salts, name: salt})


@dataclass(frozen=True)
class Answer:
    """A query's way through a plan. Each output is computed when it is first read."""

    plan: Plan
    values: Values
    #: How the query was turned first; see ``turned``.
    turn: int = 0

    def _output(self, sink: str) -> Any:
        return compute(self.plan, self.plan.outputs[sink], self.values)

    @property
    def distances(self) -> Distances:
        distances: Distances = self._output("distances")
        return distances

    @property
    def posteriors(self) -> Posteriors:
        posteriors: Posteriors = self._output("posteriors")
        return posteriors

    @property
    def matches(self) -> Matches | None:
        return self._output("boxes") if self.plan.by_region else None

    @property
    def strangeness(self) -> float:
        """0 where the plan does not judge it, or the collection is too small."""
        return float(self._output("strangeness")[0]) if "strangeness" in self.plan.outputs else 0.0

    @property
    def unfamiliar(self) -> bool:
        """Whether the first category cannot be trusted."""
        judged = "doubt" in self.plan.outputs
        return bool((self._output("doubt")[0] if judged else self.strangeness) > 1)

    def suspected_copies(self) -> Rows:
        """The rows that may be copies of a turned query. The caller compares their files."""
        if not self.turn:
            return np.zeros(0, np.intp)
        rows, distances = self.distances.nearest(SUSPECTS)
        # A lone reference is at the mean distance, however near it is.
        return rows if len(rows) < SUSPECTS else rows[distances <= NEAR * self.distances.mean()]

    def again(self, given: Values) -> "Answer":
        """The same query with other candidates or labels. Its own features are reused."""
        per_query = {step.name for step in self.plan.in_scope(Scope.QUERY)}
        kept = {name: value for name, value in self.values.items() if name not in per_query}
        return Answer(self.plan, kept | given, self.turn)


def answer(plan: Plan, shared: Values, own: Values, picture: Callable[[], Picture]) -> Answer:
    """Run one query, turned the way that the plan finds best.

    ``shared`` holds the fits, references, candidates and labels; ``own`` holds what is known of the
    query as it was given, and ``picture`` fetches it if it has to be turned.
    """
    upright = Answer(plan, shared | own)
    if "turns" not in plan.outputs:
        return upright

    def search(turn: int) -> Answer:
        return Answer(plan, shared | {ROOT: turned(picture(), turn)}, turn) if turn else upright

    costs = compute(plan, plan.outputs["turns"], upright.values)
    policy: TurnPolicy = compute(plan, plan.outputs["policy"], upright.values)
    return policy.choose(costs, search)


def turned(picture: Picture, turn: int) -> Picture:
    """``turn % 4`` quarter turns counter-clockwise, and the negative from 4 on."""
    rotated = np.ascontiguousarray(np.rot90(picture, turn % 4))
    return 255 - rotated if turn >= 4 else rotated
