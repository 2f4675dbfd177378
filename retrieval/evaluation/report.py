"""A finished run as its pages, its exports and the API read it, rolled up to any level."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from numpy.typing import NDArray

from features.codes import AXES, Level, describe, parse_code
from features.engine.values import Rows
from features.errors import UserError
from features.evaluation import review
from features.evaluation.confusion import Confusion
from features.evaluation.metrics import among_guesses, confidence_bins
from retrieval.archive.categories import class_of, code_table
from retrieval.core.requests import id_in
from retrieval.evaluation.models import LEVEL_WORDS, Run
from retrieval.evaluation.runs import outcomes_of

#: The values of the filter ``only``, each with the heading of its page.
KINDS = {
    "wrong": "Errors",
    "nearest": "Errors of the nearest neighbour",
    "top3": "Not among three guesses",
    "unfamiliar": "Marked as unfamiliar",
    "suspects": "Likely wrong labels",
    "duplicates": "Near-duplicates",
}
#: What the first one, two or three characters of each axis of the IRMA code tell apart.
DEPTH_WORDS = {
    Level.TECHNIQUE: ("modality only", "kind of modality", "way of recording"),
    Level.DIRECTION: ("plane only", "plane and projection"),
    Level.ANATOMY: ("main region only", "part of the region"),
    Level.BIOSYSTEM: ("main system only", "part of the system"),
}


@dataclass(frozen=True)
class Rollup:
    """Maps the classes at ``start`` to those at ``level``, cut to ``depth`` characters if given."""

    start: Level
    level: Level
    depth: int = 0

    @property
    def key(self) -> str:
        return f"{self.level}-{self.depth}" if self.depth else str(self.level)

    @property
    def title(self) -> str:
        if not self.depth:
            return LEVEL_WORDS[self.level]
        return f"{LEVEL_WORDS[self.level]}: {DEPTH_WORDS[self.level][self.depth - 1]}"

    def class_of(self, name: str) -> str:
        """A class that has none at the level stays as it is."""
        value = name if self.level is self.start else class_of(name, self.level)
        return name if value is None else value[: self.depth or None]

    def group(self, name: str) -> str:
        """The block of the confusion matrix that a rolled-up class belongs to."""
        if self.level is Level.LABEL:
            in_tree = parse_code(name) or "/" in name
            return (class_of(name, Level.REGION) or "") if in_tree else ""
        return name[:1] if self.level in AXES and self.depth != 1 else ""

    def order(self, name: str) -> tuple[str, list[str], str]:
        """Puts neighbouring body parts and views side by side."""
        axes = name.split("-")[2::-1] if parse_code(name) else []
        return self.group(name), axes, name.casefold()


def rollups(start: Level, names: Iterable[str]) -> dict[str, Rollup]:
    """The run's own level, and each one that its classes can be rolled up to, by key."""
    found = [Rollup(start, start)]
    if start is Level.LABEL:
        found.append(Rollup(start, Level.REGION))
    coded = start is Level.LABEL and any(map(parse_code, names))
    for axis, width in AXES.items():
        if coded:
            found.append(Rollup(start, axis))
        if coded or start is axis:
            found += [Rollup(start, axis, depth) for depth in range(width - 1, 0, -1)]
    return {fold.key: fold for fold in found}


@dataclass(frozen=True)
class NamedClass:
    """A class as it was imported, and in plain words."""

    category: str
    name: str

    @property
    def code(self) -> str:
        return "" if self.category == self.name else self.category


@dataclass(frozen=True)
class ClassRow:
    named: NamedClass
    samples: int
    errors: int
    #: How many samples of other classes were taken for this one.
    intruders: int
    taken_for: NamedClass | None
    taken_for_samples: int

    @property
    def error_rate(self) -> float | None:
        return self.errors / self.samples if self.samples else None


class Report:
    """``fold`` is the key of the level at which the confusion matrix is shown."""

    def __init__(self, run: Run, request: HttpRequest | None = None, fold: str = "") -> None:
        if not run.figures:
            raise UserError(f"Run {run.pk} has no results.")
        self.run, self.request, self.table = run, request, code_table()
        self.outcomes, self.level = outcomes_of(run), Level(run.options["level"])
        self.folds = rollups(self.level, self.outcomes.names.tolist())
        if fold and fold not in self.folds:
            raise UserError(f"This run folds only to: {', '.join(self.folds)}.")
        self.fold = self.folds[fold or self.level]

    @cached_property
    def classes(self) -> list[NamedClass]:
        """For the positions in the outcomes."""
        return [self._named(name, self.level) for name in self.outcomes.names.tolist()]

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion.of(self.outcomes, self.fold.class_of, self.fold.order)

    @cached_property
    def folded(self) -> list[NamedClass]:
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
            raise UserError(f"only must be one of: {', '.join(KINDS)}.")
        return np.asarray(kinds[only])

    def _named(self, category: str, level: Level) -> NamedClass:
        return NamedClass(category, describe(category, level, self.table))


def run_for(request: HttpRequest, pk: int | str) -> Run:
    return get_object_or_404(Run.visible_to(request), pk=id_in(str(pk)))


def report_for(request: HttpRequest, pk: int | str) -> Report:
    """The report of a run that the user may see, at the level that ``?fold=`` names."""
    return Report(run_for(request, pk), request, request.GET.get("fold", ""))
