"""A run's samples, each with its guesses and its neighbours."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from features.evaluation.outcomes import NEIGHBOURS, Classes
from retrieval.archive.cards import Card, cards
from retrieval.evaluation.report import Named, Report


@dataclass(frozen=True)
class Guess:
    named: Named
    probability: float


@dataclass(frozen=True)
class Neighbour:
    id: int
    labels: list[Named]
    distance: float
    relevant: bool


@dataclass(frozen=True)
class Entry:
    #: The image with the labels that it has now.
    card: Card
    #: Those that it had in the run.
    labels: list[Named]
    right: bool
    rank: int
    guesses: list[Guess]
    code: str | None
    score: float | None
    unfamiliar: bool
    neighbours: list[Neighbour]


def entries(report: Report, rows: Iterable[int], neighbours: int = NEIGHBOURS) -> list[Entry]:
    """In three queries, so for a page's worth of rows."""
    ids = {row: int(report.outcomes.samples[row]) for row in rows}
    found = cards(list(ids.values()), report.request)
    return [_entry(report, row, found[pk], neighbours) for row, pk in ids.items() if pk in found]


def _entry(report: Report, row: int, card: Card, count: int) -> Entry:
    outcomes, result = report.outcomes, report.outcomes.results[row]
    labels, neighbours = _named(report, outcomes.truth[row]), []
    for reference, distance in zip(result["neighbours"][:count], result["distances"], strict=False):
        if reference >= 0:
            theirs = _named(report, outcomes.votes[reference])
            relevant = any(label in labels for label in theirs)
            pk = int(outcomes.references[reference])
            neighbours.append(Neighbour(pk, theirs, float(distance), relevant))
    guessed = zip(_named(report, result["guesses"]), result["probabilities"].tolist(), strict=False)
    return Entry(
        card,
        labels,
        bool(result["rank"] == 1),
        int(result["rank"]),
        [Guess(*guess) for guess in guessed],
        result["code"].decode() or None,
        None if np.isnan(result["score"]) else float(result["score"]),
        bool(result["unfamiliar"]),
        neighbours,
    )


def _named(report: Report, classes: Classes) -> list[Named]:
    return [report.classes[number] for number in classes.tolist() if number >= 0]
