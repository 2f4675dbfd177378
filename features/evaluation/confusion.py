"""Which classes are taken for which, at the run's level or folded up to a coarser one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from features.engine.values import Rows
from features.evaluation.outcomes import Outcomes


class Cell(NamedTuple):
    actual: int
    predicted: int
    samples: int


@dataclass(frozen=True, eq=False)
class Confusion:
    """Each sample's true and predicted class, as positions in ``names``."""

    names: list[str]
    actual: Rows
    predicted: Rows

    @classmethod
    def of(
        cls, outcomes: Outcomes, fold: Callable[[str], str] = str, order: Callable[[str], Any] = str
    ) -> "Confusion":
        """A sample with several labels counts once: under the predicted one, or else its first."""
        folded = np.array([*map(fold, outcomes.names.tolist()), ""])
        predicted, truth = folded[outcomes.predicted], folded[outcomes.truth]
        actual = np.where((truth == predicted[:, None]).any(axis=1), predicted, truth[:, 0])
        names = sorted({*actual.tolist(), *predicted.tolist()}, key=order)
        position = {name: number for number, name in enumerate(names)}

        def positions(classes: Any) -> Rows:
            return np.array([position[name] for name in classes.tolist()], np.intp)

        return cls(names, positions(actual), positions(predicted))

    @cached_property
    def cells(self) -> list[Cell]:
        """The cells that hold a sample, row by row."""
        pairs, counts = np.unique_counts(self.actual * len(self.names) + self.predicted)
        return [
            Cell(pair // len(self.names), pair % len(self.names), count)
            for pair, count in sorted(zip(pairs.tolist(), counts.tolist(), strict=True))
        ]

    @cached_property
    def sizes(self) -> list[int]:
        """The samples of each class."""
        return list(np.bincount(self.actual, minlength=len(self.names)).tolist())

    @property
    def error_rate(self) -> float:
        return float((self.actual != self.predicted).sum() / max(len(self.actual), 1))
