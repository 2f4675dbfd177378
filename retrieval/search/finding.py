"""Runs one query: the function behind the page, the API and the command."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from django.http import HttpRequest
from numpy.typing import NDArray

from features.codes import CodeTable, Level, describe
from features.codes.score import cautious_code
from features.engine.executor import Answer, answer
from features.engine.network import CANDIDATES, LABELS
from features.engine.plan import Plan
from features.engine.values import Candidates, Distances
from retrieval.archive.cards import Card, cards
from retrieval.archive.categories import code_table
from retrieval.pipeline.roster import numbers
from retrieval.pipeline.searcher import searcher_for
from retrieval.search.examples import Example
from retrieval.search.options import Options


@dataclass(frozen=True)
class Neighbour:
    card: Card
    distance: float
    #: 1 for the same picture, and 0.37 at the query's mean distance.
    score: float
    same_image: bool = False


@dataclass(frozen=True)
class Posterior:
    category: str
    name: str
    probability: float


@dataclass(frozen=True)
class Result:
    options: Options
    neighbours: list[Neighbour]
    #: How many images pass the filter.
    candidates: int
    posteriors: list[Posterior]
    #: The IRMA code with the least expected ImageCLEF score, where the labels are codes.
    code: str | None
    unfamiliar: bool
    turn: int


def find_neighbours(example: Example, options: Options, request: HttpRequest | None) -> Result:
    """Raises Preparing, EmptyCollection, StepFailed or UnreadableImage."""
    searcher = searcher_for(options.collection, options.experiment)
    model, images = searcher.models[options.level], searcher.roster.images
    copies = images.digests == numbers([example.source.digest])[0]
    shared = searcher.shared(options.level) | _among(model.plan, ~copies, options.exhaustive)
    found = answer(model.plan, shared, example.known(model), lambda: example.picture)

    wanted = np.ones(len(images), bool)
    if options.category:
        wanted = np.isin(images.ids, options.category.images)
    distances = _narrowed(found, wanted & ~copies, options)
    rows, values = distances.nearest(options.k)
    same = images.ids[copies & wanted].tolist()
    ranked = dict.fromkeys(same, 0.0) | dict(
        zip(images.ids[rows].tolist(), values.tolist(), strict=True)
    )
    unit = found.distances.mean() or 1
    neighbours = [
        Neighbour(card, ranked[pk], math.exp(-max(ranked[pk], 0) / unit), pk in same)
        for pk, card in cards(list(ranked)[: options.k], request).items()
    ]

    voters = (shared[LABELS].labelled & ~copies).any()
    ranking, table = found.posteriors.ranked() if voters else [], code_table()
    posteriors = [Posterior(text, describe(text, options.level, table), p) for text, p in ranking]
    code = _code(found, table) if voters and options.level is Level.LABEL else None
    count = int(wanted.sum())
    return Result(options, neighbours, count, posteriors, code, found.unfamiliar, found.turn)


def _among(plan: Plan, wanted: NDArray[np.bool_], exhaustive: bool) -> dict[str, Candidates]:
    """The candidates, which when exhaustive also stand in for every shortlist."""
    bypassed = [step.name for step in plan.steps.values() if step.is_shortlist and exhaustive]
    return dict.fromkeys([CANDIDATES, *bypassed], Candidates(np.flatnonzero(wanted)))


def _narrowed(found: Answer, wanted: NDArray[np.bool_], options: Options) -> Distances:
    """The distances to the wanted rows. A shortlist has to be drawn again from those alone."""
    distances = found.distances
    if not distances.candidates.anchors:
        return distances.among(wanted)
    if options.k > len(distances.candidates):
        return found.again(_among(found.plan, wanted, exhaustive=True)).distances
    if options.category:
        return found.again(_among(found.plan, wanted, exhaustive=False)).distances
    return distances


def _code(found: Answer, table: CodeTable | None) -> str | None:
    posteriors = found.posteriors
    spanned = _spanned(posteriors.names)
    if not spanned.names:
        return None
    likely = np.flatnonzero(posteriors.probabilities > 1e-4)
    names = [posteriors.names[number] for number in likely]
    return cautious_code(names, posteriors.probabilities[likely], table or spanned)


_spanned = lru_cache(maxsize=16)(CodeTable.from_codes)
