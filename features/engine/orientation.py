"""Decides which way up a query is searched, once a method has said which turns are worth trying."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Protocol, TypeVar

import numpy as np

from features.engine.methods import Added, Range, method
from features.engine.types import FeatureType, Vector
from features.engine.values import Distances


class Attempt(Protocol):
    """A search with the query in one turn."""

    @property
    def turn(self) -> int: ...
    @property
    def distances(self) -> Distances: ...
    @property
    def strangeness(self) -> float: ...


A = TypeVar("A", bound=Attempt)


@dataclass(frozen=True)
class TurnPolicy:
    feature_type: ClassVar = FeatureType("turn policy", "How one of a query's turns is chosen.")

    margin: float
    strangeness_power: float
    nearest: int

    def choose(self, costs: Vector, search: Callable[[int], A]) -> A:
        """Searches with each turn whose cost is finite, and returns the best of these searches."""
        order = np.argsort(costs, kind="stable")
        turns = [int(turn) for turn in order if np.isfinite(costs[turn])] or [0]
        tried = [search(turn) for turn in turns]
        best = min(tried, key=self._misfit) if len(tried) > 1 else tried[0]
        if not (best.turn and best.strangeness > 1):
            return best
        # Even turned, the query is strange. The turn is dropped if upright was plausible too or
        # is less strange, because a white band beside a film can make it look like a negative.
        upright = search(0)
        return upright if 0 in turns or upright.strangeness < best.strangeness else best

    def _misfit(self, tried: Attempt) -> float:
        nearest = tried.distances.nearest(self.nearest)[1]
        margin = self.margin if tried.turn else 1
        factor = margin * (tried.strangeness or 1) ** self.strangeness_power
        return float(nearest.mean() * factor) if len(nearest) else 0.0


@method()
def turn_policy(
    *,
    turn_margin: Annotated[float, Range(1, 100)] = 1.1,
    strangeness_power: Annotated[float, Range(0, 4)] = 0.25,
    turn_neighbours: Annotated[int, Range(1, 64), Added(1)] = 1,
) -> TurnPolicy:
    """Prefers the turn with the least nearest distance times strangeness ^ ``strangeness_power``.

    Most films are upright, so a turned one must be better by the factor ``turn_margin``. The
    distance is a mean over ``turn_neighbours``, so that one stray negative need not decide.
    """
    return TurnPolicy(turn_margin, strangeness_power, turn_neighbours)
