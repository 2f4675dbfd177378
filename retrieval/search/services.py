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

from features.codes import CodeTable, Level, describe
from features.codes.score import cautious_code
from features.engine.executor import Answer, StepFailed
from features.engine.network import LABELS
from features.engine.values import Posteriors
from features.imaging import UnreadableImage
from retrieval.archive.cards import Card, cards
from retrieval.archive.categories import code_table
from retrieval.archive.models import Image
from retrieval.archive.rows import Ids
from retrieval.pipeline.searcher import EmptyCollection
from retrieval.pipeline.store import ATTEMPTS
from retrieval.search.forms import MOST_NEIGHBOURS
from retrieval.search.models import Query
from retrieval.search.queries import Example, Search
from retrieval.search.ranking import Ranking
from retrieval.search.serializers import ResultSerializer

#: What ``find`` raises besides Preparing. Each has a message for the user.
FAILURES = EmptyCollection, StepFailed, UnreadableImage

#: One instance writes all results, because making one copies every field.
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

    @property
    def turn(self) -> int:
        return self.examples[0][1]

    @property
    def rotation(self) -> int:
        return self.turn % 4 * 90

    @property
    def inverted(self) -> bool:
        return self.turn >= 4

    def as_json(self, step: Query, name: str = "") -> dict[str, Any]:
        """``name`` is that of the uploaded file."""
        given = {"step": step, "query": name or str(step)}
        turn = {"rotation": self.rotation, "inverted": self.inverted}
        return _serializer.to_representation(vars(self) | given | turn)


def find(search: Search, request: HttpRequest | None) -> Result:
    """Raises Preparing, or one of FAILURES.

    If an image that the search has used is deleted under it, it begins again without that image.
    """
    for attempt in range(1, ATTEMPTS + 1):
        with suppress(Image.DoesNotExist, FileNotFoundError):
            return _find(search, request, whole=attempt < ATTEMPTS)
        search.collection.refresh_from_db(fields=["revision"])
    raise UnreadableImage("An image of this query was deleted, or its original is missing.")


def _find(search: Search, request: HttpRequest | None, whole: bool) -> Result:
    ranking, examples = Ranking(search), search.all_examples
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
        _neighbours(ranking, request, whole),
        int(ranking.passed.sum()),
        posteriors,
        code,
        all(found.unfamiliar for found in answers),
        [(example, found.turn) for example, found in zip(examples, answers, strict=True)],
        answers[0],
        ranking.ids,
    )


def _neighbours(ranking: Ranking, request: HttpRequest | None, whole: bool) -> list[Neighbour]:
    """Leaves out one that was deleted meanwhile, or with ``whole`` raises Image.DoesNotExist."""
    search, ratings = ranking.search, ranking.search.ratings
    by_date, k = search.same_patient, search.options["k"]
    same = ranking.ids[ranking.copies & ranking.passed].tolist()
    best = (each.tolist() for each in ranking.best(MOST_NEIGHBOURS if by_date else k))
    ranked = dict.fromkeys(same, (0.0, 1.0)) | {
        pk: (distance, score) for pk, distance, score in zip(*best, strict=True)
    }
    order, dates = list(ranked), {}
    if by_date:
        dates = dict(Image.objects.filter(pk__in=order).values_list("pk", "metadata__study_date"))
        order.sort(key=lambda pk: (pk in same, dates.get(pk) or ""), reverse=True)
    boxes, shown = ranking.boxes(order[:k]), cards(order[:k], request)
    if whole and len(shown) < len(order[:k]):
        raise Image.DoesNotExist
    return [
        Neighbour(card, far, score, pk in same, ratings.get(pk, 0), dates.get(pk), boxes.get(pk))
        for pk, card in shown.items()
        for far, score in [ranked[pk]]
    ]


def _mean(answers: list[Answer]) -> Posteriors:
    if len(answers) == 1:
        return answers[0].posteriors
    mean = np.mean([found.posteriors.probabilities for found in answers], axis=0)
    ranking = np.argsort(-mean, kind="stable")
    return replace(answers[0].posteriors, probabilities=mean, ranking=ranking)


def _code(posteriors: Posteriors, table: CodeTable | None) -> str | None:
    spanned = _table_of(posteriors.names)
    if not spanned.names:
        return None
    return cautious_code(*posteriors.likely(), table or spanned)
