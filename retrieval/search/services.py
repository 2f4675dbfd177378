"""Runs a search and makes its result, for the page, the API and the command alike.

What is said about the query belongs in ``Result``, and what is said about one image in
``Neighbour``. A field of the same name in their serializers adds it to the JSON.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from django.http import HttpRequest

from features.codes import CodeTable, Level, describe, parse_code
from features.codes.score import cautious_code
from features.engine.executor import Answer, StepFailed
from features.engine.network import LABELS
from features.engine.values import Posteriors
from features.imaging import UnreadableImage
from features.parallel import computing
from retrieval.archive.cards import Card, cards
from retrieval.archive.categories import code_table
from retrieval.archive.models import Image
from retrieval.archive.rows import Ids
from retrieval.pipeline.searcher import EmptyCollection
from retrieval.pipeline.store import ATTEMPTS
from retrieval.search.findings import (
    Likelihoods,
    asked_finding,
    cases,
    likelihoods_of,
    suggested_finding,
)
from retrieval.search.forms import MOST_NEIGHBOURS
from retrieval.search.models import Query
from retrieval.search.queries import Example, Search
from retrieval.search.ranking import Mask, Ranking
from retrieval.search.serializers import ResultSerializer
from retrieval.search.signals import warnings_about

#: What ``find`` raises besides Preparing. Each has a message for the user.
FAILURES = EmptyCollection, StepFailed, UnreadableImage

#: A page does not list a category whose probability it would show as 0 %.
LEAST = 0.005
#: A search waits this long for a free core, and then shares one with slower searches.
PATIENCE_SECONDS = 0.5

#: Making a serializer copies all its fields, which is slow, so this one writes every result.
_serializer = ResultSerializer()
_table_of = lru_cache(maxsize=16)(CodeTable.from_codes)


@dataclass(frozen=True)
class Neighbour:
    card: Card
    distance: float
    #: 1 for the same picture, and 0.37 at the query's mean distance.
    score: float
    same_image: bool = False
    rating: float = 0
    #: Given only in a search among the patient's own studies.
    study_date: str | None = None
    #: The matching place, in a search by region.
    box: list[float] | None = None
    #: Whether it has the finding that the result is about. None for a copy of the query.
    present: bool | None = None
    #: Whether it is another film of an example's patient, and so no independent case.
    same_patient: bool = False

    @property
    def labels(self) -> list[str]:
        return [label.text for label in self.card.voting]


@dataclass(frozen=True)
class Posterior:
    category: str
    name: str
    probability: float


@dataclass(frozen=True)
class Result:
    search: Search
    neighbours: list[Neighbour]
    #: How many images pass the filters.
    candidates: int
    posteriors: list[Posterior]
    #: The IRMA code with the least expected ImageCLEF score, where the labels are codes.
    code: str | None
    unfamiliar: bool
    #: Each example, and how it was turned.
    examples: list[tuple[Example, int]]
    #: All that the engine computed for the first example, and the image id of each of its rows.
    answer: Answer
    ids: Ids
    likelihoods: Likelihoods
    #: The finding whose cases the neighbours are: first those with it, then those without it.
    about: str
    #: The ids of the images that are copies of an example, even those that a filter hides.
    copies: list[int]

    @property
    def unsure(self) -> bool:
        """Whether even the likeliest category is more likely wrong than right."""
        return bool(self.posteriors) and self.posteriors[0].probability < 0.5

    @property
    def turn(self) -> int:
        return self.examples[0][1]

    @property
    def rotation(self) -> int:
        return self.turn % 4 * 90

    warnings = property(warnings_about)

    @property
    def inverted(self) -> bool:
        return self.turn >= 4

    def as_json(self, step: Query, name: str = "") -> dict[str, Any]:
        """``name`` is that of the uploaded file."""
        given = {"step": step, "query": name or str(step)}
        turn = {"rotation": self.rotation, "inverted": self.inverted}
        findings = [
            vars(each)
            | {"reliable": each.shown, "likely": each.likely, "box": self.likelihoods.box(each)}
            for each in self.likelihoods.all
        ]
        said = {"findings": findings, "about": self.about or None, "warnings": self.warnings}
        said["unsure"] = self.unsure
        return _serializer.to_representation(vars(self) | given | turn | said)


def find(search: Search, request: HttpRequest | None, suggest: bool = False) -> Result:
    """Raises Preparing, ValidationError, or one of FAILURES.

    With ``suggest``, a search that names no finding is about the query's likeliest one, if any.
    If an image that the search has used is deleted under it, it begins again without that image.
    """
    for attempt in range(1, ATTEMPTS + 1):
        with suppress(Image.DoesNotExist, FileNotFoundError), computing(PATIENCE_SECONDS):
            return _find(search, request, suggest, whole=attempt < ATTEMPTS)
        search.collection.refresh_from_db(fields=["revision"])
    raise UnreadableImage("An image of this query was deleted, or its original is missing.")


def _find(search: Search, request: HttpRequest | None, suggest: bool, whole: bool) -> Result:
    about, ranking, examples = asked_finding(search), Ranking(search), search.all_examples
    likelihoods = likelihoods_of(ranking)
    if suggest and not about:
        about = suggested_finding(ranking, likelihoods)
    answers = list(map(ranking.answer, examples))
    posteriors, code = [], None
    if (ranking.shared[LABELS].labelled & ~ranking.copies).any():
        mean, table = _mean(answers), code_table()
        posteriors = [
            Posterior(text, describe(text, search.level, table), p) for text, p in mean.ranked()
        ]
        code = _code(mean, table) if search.level is Level.LABEL else None
    return Result(
        search,
        _neighbours(ranking, about, request, whole),
        int(ranking.passed.sum()),
        posteriors,
        code,
        all(found.unfamiliar for found in answers),
        [(example, found.turn) for example, found in zip(examples, answers, strict=True)],
        answers[0],
        ranking.ids,
        likelihoods,
        about,
        ranking.ids[ranking.copies].tolist(),
    )


def _neighbours(
    ranking: Ranking, about: str, request: HttpRequest | None, whole: bool
) -> list[Neighbour]:
    """Leaves out one that was deleted meanwhile, or with ``whole`` raises Image.DoesNotExist."""
    search, k = ranking.search, ranking.search.options["k"]
    same = ranking.ids[ranking.copies & ranking.passed].tolist()
    ranked: dict[int, dict[str, Any]] = {
        pk: {"distance": 0.0, "score": 1.0, "same_image": True} for pk in same[:k]
    }
    if about:
        for present, rows in cases(ranking, about).items():
            best = _best(ranking, (k + 1) // 2 if present else max(k // 2, 1), rows)
            ranked |= {pk: fields | {"present": present} for pk, fields in best.items()}
    else:
        ranked = dict(list((ranked | _best(ranking, k)).items())[:k])
    for pk in ranking.of_patients(list(ranked)):
        ranked[pk]["same_patient"] = "same_image" not in ranked[pk]
    if search.same_patient:
        for pk, date in _study_dates(list(ranked)).items():
            ranked[pk]["study_date"] = date
    boxes, shown = ranking.boxes(list(ranked)), cards(list(ranked), request)
    if whole and len(shown) < len(ranked):
        raise Image.DoesNotExist
    return [
        Neighbour(card, rating=search.ratings.get(pk, 0), box=boxes.get(pk), **ranked[pk])
        for pk, card in shown.items()
    ]


def _best(ranking: Ranking, count: int, among: Mask | None = None) -> dict[int, dict[str, Any]]:
    """The nearest images by id, or the patient's newest, with their distances and scores."""
    by_date = ranking.search.same_patient
    best = (each.tolist() for each in ranking.best(MOST_NEIGHBOURS if by_date else count, among))
    found = {pk: {"distance": far, "score": score} for pk, far, score in zip(*best, strict=True)}
    if not by_date:
        return found
    dates = _study_dates(list(found))
    newest = sorted(found, key=lambda pk: dates.get(pk) or "", reverse=True)
    return {pk: found[pk] for pk in newest[:count]}


def _study_dates(ids: list[int]) -> dict[int, str | None]:
    return dict(Image.objects.filter(pk__in=ids).values_list("pk", "metadata__study_date"))


def _mean(answers: list[Answer]) -> Posteriors:
    if len(answers) == 1:
        return answers[0].posteriors
    mean = np.mean([found.posteriors.probabilities for found in answers], axis=0)
    ranking = np.argsort(-mean, kind="stable")
    return replace(answers[0].posteriors, probabilities=mean, ranking=ranking)


def _code(posteriors: Posteriors, table: CodeTable | None) -> str | None:
    """None if the likeliest category is free text, which a few unlikely codes would contradict."""
    if not parse_code(posteriors.names[int(posteriors.ranking[0])]):
        return None
    return cautious_code(*posteriors.likely(), table or _table_of(posteriors.names))
