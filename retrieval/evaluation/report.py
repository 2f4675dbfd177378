"""A finished run as its pages, its exports and the API read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from django.http import HttpRequest
from numpy.typing import NDArray

from features.codes import Level, describe
from features.engine.values import Rows
from features.evaluation import review
from features.evaluation.confusion import Confusion
from features.evaluation.metrics import among_guesses, confidence_bins
from retrieval.archive.categories import code_table
from retrieval.evaluation.folding import folds
from retrieval.evaluation.models import Run
from retrieval.evaluation.runs import outcomes_of
from retrieval.evaluation.trial import Refused

#: The values of the filter ``only``, each with the heading of its page.
KINDS = {
    "wrong": "Errors",
    "nearest": "Errors of the nearest neighbour",
    "top3": "Not among three guesses",
    "unfamiliar": "Marked as unfamiliar",
    "suspects": "Likely wrong labels",
    "duplicates": "Near-duplicates",
}


@dataclass(frozen=True)
class Named:
    """A class as it was imported, and in plain words."""

    category: str
    name: str

    @property
    def code(self) -> str:
        return "" if self.category == self.name else self.category


@dataclass(frozen=True)
class ClassRow:
    named: Named
    samples: int
    errors: int
    #: How many samples of other classes were taken for this one.
    intruders: int
    taken_for: Named | None
    taken_for_samples: int

    @property
    def error_rate(self) -> float | None:
        return self.errors / self.samples if self.samples else None


class Report:
    """``fold`` is the key of the level at which the confusion matrix is shown. Raises Refused."""

    def __init__(self, run: Run, request: HttpRequest | None = None, fold: str = "") -> None:
        if not run.figures:
            raise Refused(f"Run {run.pk} has no results.")
        self.run, self.request, self.table = run, request, code_table()
        self.outcomes, self.level = outcomes_of(run), Level(run.options["level"])
        self.folds = folds(self.level, self.outcomes.names.tolist())
        if fold and fold not in self.folds:
            raise Refused(f"This run folds only to: {', '.join(self.folds)}.")
        self.fold = self.folds[fold or self.level]

    @cached_property
    def classes(self) -> list[Named]:
        """For the positions in the outcomes."""
        return [self._named(name, self.level) for name in self.outcomes.names.tolist()]

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion.of(self.outcomes, self.fold.folded, self.fold.order)

    @cached_property
    def folded(self) -> list[Named]:
        """For the positions in the confusion matrix."""
        return [self._named(name, self.fold.level) for name in self.confusion.names]

    @cached_property
    def class_rows(self) -> list[ClassRow]:
        """The class with the most errors first."""
        mistakes = [cell for cell in self.confusion.cells if cell.actual != cell.predicted]
        of_class = {actual: list(cells) for actual, cells in groupby(mistakes, lambda c: c.actual)}
        intruders = [0] * len(self.folded)
        for cell in mistakes:
            intruders[cell.predicted] += cell.samples
        rows = []
        for number, size in enumerate(self.confusion.sizes):
            cells = of_class.get(number, [])
            worst = max(cells, key=lambda cell: cell.samples, default=None)
            taken = (self.folded[worst.predicted], worst.samples) if worst else (None, 0)
            errors = sum(cell.samples for cell in cells)
            rows.append(ClassRow(self.folded[number], size, errors, intruders[number], *taken))
        return sorted(rows, key=lambda row: (-row.errors, -row.samples))

    def select(self, filters: Mapping[str, str]) -> Rows:
        """The samples that pass the filters ``true``, ``predicted``, ``bin`` and ``only``.

        Errors come first, the most confident of them at the top, unless ``only`` has its own order.
        """
        outcomes, only = self.outcomes, filters.get("only", "")
        rows = np.lexsort((-outcomes.confidence, outcomes.right))
        wanted = np.ones(len(outcomes), bool)
        if only in ("suspects", "duplicates"):
            rows = (review.suspects if only == "suspects" else review.near_duplicates)(outcomes)
        elif only:
            wanted &= self._kind(only)
        for key, classes in (("true", "actual"), ("predicted", "predicted")):
            if name := filters.get(key):
                wanted &= np.array(self.confusion.names)[getattr(self.confusion, classes)] == name
        if number := filters.get("bin"):
            wanted &= confidence_bins(outcomes).astype(str) == number
        return rows[wanted[rows]]

    def _kind(self, only: str) -> NDArray[np.bool_]:
        kinds = {
            "wrong": self.confusion.actual != self.confusion.predicted,
            "nearest": ~self.outcomes.results["nearest_right"],
            "top3": ~among_guesses(self.outcomes),
            "unfamiliar": self.outcomes.results["unfamiliar"],
        }
        if only not in kinds:
            raise Refused(f"only must be one of: {', '.join(KINDS)}.")
        return np.asarray(kinds[only])

    def _named(self, category: str, level: Level) -> Named:
        return Named(category, describe(category, level, self.table))
