"""Ranks a collection for a search with several examples, ratings or operands.

Each example proposes its nearest images. The best of those form a pool, which is all that rated
images are compared with. Operands may use other experiments, so images go by id here, not by row.
"""

from functools import cached_property, reduce
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features import feedback
from features.engine.executor import SUSPECTS, Answer, Values, answer, turned
from features.engine.network import BOX, ROOT
from features.engine.types import WHOLE
from features.engine.values import Candidates
from features.feedback import Floats, Scores
from retrieval.archive.identity import local_key
from retrieval.archive.models import Image
from retrieval.archive.rows import Ids
from retrieval.pipeline.copies import copies_of_pictures, is_turned_copy
from retrieval.pipeline.roster import numbers
from retrieval.pipeline.searcher import searcher_for
from retrieval.search.coarse import copies_among, named_copies
from retrieval.search.queries import Example, Search

Mask = NDArray[np.bool_]


def _digests(example: Example) -> list[str]:
    copies = named_copies(example.coarse, example.picture) if example.coarse else []
    return [example.source.digest, *(image.digest for image in copies)]


class Ranking:
    def __init__(self, search: Search, outer: "Ranking | None" = None) -> None:
        """Raises Preparing, EmptyCollection, StepFailed or UnreadableImage."""
        self.search = search
        searcher = searcher_for(search.collection, search.experiment)
        self.model, self.roster = searcher.models[search.level], searcher.roster
        self.ids, self.shared = self.roster.images.ids, searcher.shared(search.level)
        #: The digests of all examples. Their copies are not ranked and do not vote.
        self.digests: Ids = (
            outer.digests
            if outer
            else copies_of_pictures([d for e in search.all_examples for d in _digests(e)])
        )
        self.copies: Mask = np.isin(self.roster.images.digests, self.digests)
        self._answers: dict[tuple[object, ...], Answer] = outer._answers if outer else {}
        if not outer and (rows := [r for e in search.all_examples for r in self._turned(e)]):
            self.digests = np.append(self.digests, self.roster.images.digests[rows])
            self.copies, self._answers = np.isin(self.roster.images.digests, self.digests), {}
        self.operands = [Ranking(operand, self) for operand in search.operands]

    def _turned(self, example: Example) -> list[int]:
        """The rows of which the example is a turned or inverted copy, pixel for pixel.

        Of a coarse upload, an upright copy too is known only by now.
        """
        if example.coarse:
            found = self.answer(example)
            nearest = self.ids[found.distances.nearest(SUSPECTS)[0]].tolist()
            copies = copies_among(example.coarse, example.picture, found.turn, nearest)
            if not copies:
                return []
            pictures = copies_of_pictures([image.digest for image in copies])
            return list(np.flatnonzero(np.isin(self.roster.images.digests, pictures)))
        suspects = self.ids[self.answer(example).suspected_copies()].tolist()
        images = Image.objects.filter(pk__in=suspects) if suspects else ()
        same = [image.pk for image in images if is_turned_copy(example.source.digest, image)]
        return list(np.searchsorted(self.ids, same))

    def answer(self, example: Example) -> Answer:
        """One example against the whole collection. Raises StepFailed or UnreadableImage."""
        plan, exhaustive = self.model.plan, self.search.options["exhaustive"]
        first = example is self.search.all_examples[0]
        box, turn = (self.search.box, self.search.options.get("turn", 0)) if first else (None, 0)
        key = id(example), str(box), turn, plan.key, self.roster, self.search.level, exhaustive
        if key not in self._answers:
            shared = self.shared | plan.among(Candidates(np.flatnonzero(~self.copies)), exhaustive)
            known = {BOX: np.array(turned_box(box, turn))} if box else {}
            if turn:
                found = Answer(plan, shared | known | {ROOT: turned(example.picture, turn)}, turn)
            else:
                known = example.known(self.model) | known
                found = answer(plan, shared, known, lambda: example.picture)
            self._answers[key] = found
        return self._answers[key]

    @cached_property
    def patients(self) -> Ids:
        """The roster's groups of the examples' patients. An upload has that of its copies too."""
        named = self.search.patients
        # An id without an issuer is also the same id in this collection's tables.
        groups = numbers(named + [local_key(self.search.collection, key) for key in named])
        return np.append(groups, self.roster.images.groups[self.copies])

    def of_patients(self, ids: list[int]) -> list[int]:
        """Those of the ranked images that show an example's patient."""
        groups = self.roster.images.groups[np.searchsorted(self.ids, ids)]
        return list(compress(ids, np.isin(groups, self.patients)))

    @cached_property
    def passed(self) -> Mask:
        """The rows that pass its filters, and those of both operands or of either."""
        passed = np.ones(len(self.ids), bool)
        for each in self.search.filters:
            passed &= each.passes(self.roster, self.patients)
        if self.operands:
            inner = [np.isin(self.ids, each.ids[each.passed]) for each in self.operands]
            passed &= self._combined(inner)
        return passed

    @cached_property
    def wanted(self) -> Mask:
        """The rows that are ranked."""
        return self.passed & ~self.copies

    def best(self, count: int, among: Mask | None = None) -> tuple[Ids, Floats, Floats]:
        """The ids of the best images, or of the best ``among`` some rows, distances and scores."""
        search, wanted = self.search, self.wanted if among is None else self.wanted & among
        first = self.answer(search.all_examples[0])
        unit = first.distances.mean() or 1
        if len(search.examples) == 1 and not search.ratings and not search.operands:
            # Where the query's own shortlist has enough of them, no second scan is needed.
            known = None if among is None else first.distances.among(wanted)
            if known is None or len(known.candidates) < count:
                known = feedback.narrowed(first, wanted, count)
            rows, values = known.nearest(count)
            distances = values.astype(np.float64)
            return self.ids[rows], distances, np.exp(-np.maximum(distances, 0) / unit)
        pool = self._pool(self.ids[wanted], max(feedback.POOL, count + len(self._rated)))
        scores = self._scores(pool, rated=True).shown
        order = np.argsort(-scores, kind="stable")[:count]
        return pool[order], unit * np.log(1 / np.maximum(scores[order], 1e-9)), scores[order]

    def boxes(self, ids: list[int]) -> dict[int, list[float]]:
        """Where the first example matches each image, in a search by region."""
        if not self.model.plan.by_region:
            return {}
        rows = np.searchsorted(self.ids, ids).astype(np.intp)
        first = self.answer(self.search.all_examples[0])
        found = feedback.boxes_at(first, rows[~self.copies[rows]].tolist())
        own = self.search.box or WHOLE.tolist()
        return {pk: found.get(row, own) for pk, row in zip(ids, rows.tolist(), strict=True)}

    def _pool(self, wanted: Ids, size: int) -> Ids:
        """The best before any rating, and the images that were rated."""
        proposed = self._proposed(wanted, size)
        if len(proposed) > size:
            best = np.argsort(-self._scores(proposed, rated=False).shown, kind="stable")
            proposed = proposed[best[:size]]
        rated = np.array(self._rated, np.int64)
        return np.union1d(proposed, rated[_places(wanted, rated)[1]])

    def _proposed(self, wanted: Ids, size: int) -> Ids:
        rows = np.isin(self.ids, wanted) & self.passed
        nearest = [
            self.ids[feedback.narrowed(self.answer(example), rows, size).nearest(size)[0]]
            for example in self.search.examples
        ]
        inner = [operand._proposed(wanted, size) for operand in self.operands]
        return np.unique(np.concatenate(nearest + inner))

    @property
    def _rated(self) -> list[int]:
        return [*self.search.ratings, *(pk for each in self.operands for pk in each._rated)]

    def _scores(self, ids: Ids, rated: bool) -> Scores:
        """For ascending ids. An image that is filtered out scores 0."""
        ratings = self._ratings() if rated else {}
        asked, there = _places(self.ids, ids)
        there &= ~self.copies[asked]
        rows = np.union1d(asked[there], np.array([*ratings], np.intp))
        parts = [feedback.scores_at(self.answer(each), rows) for each in self.search.examples]
        if self.operands:
            inner = [operand._scores(self.ids[rows], rated) for operand in self.operands]
            parts.append(Scores(*self._combined(inner)))
        scores = Scores(*np.mean(parts, axis=0))
        if ratings:
            plan, places = self.model.plan, np.searchsorted(rows, [*ratings])
            boxes = feedback.boxes_at(self.answer(self.search.all_examples[0]), [*ratings])
            similar = feedback.similarities(
                plan, self.shared, [*ratings], rows, self._features, boxes
            )
            scores = feedback.refined(scores, similar, places, np.array([*ratings.values()]))
        found, there = np.zeros((2, len(ids))), there & self.passed[asked]
        found[:, there] = np.array(scores)[:, np.searchsorted(rows, asked[there])]
        return Scores(*found)

    def _ratings(self) -> dict[int, float]:
        """The ratings by row, without those of images that are deleted or held."""
        rows, there = _places(self.ids, np.array([*self.search.ratings], np.int64))
        both = zip(
            rows.tolist(), self.search.ratings.values(), there & ~self.copies[rows], strict=True
        )
        return {row: rating for row, rating, usable in both if usable}

    def _features(self, row: int) -> Values:
        return Example(Image.objects.get(pk=self.ids[row])).known(self.model)

    def _combined(self, operands: list[Any]) -> Any:
        """AND takes the lower value, and OR the higher."""
        return reduce(np.minimum if self.search.operator == "and" else np.maximum, operands)


def turned_box(box: list[float], turn: int) -> list[float]:
    """Where a box lies once its picture has been ``turned``."""
    for _ in range(turn % 4):
        left, top, right, bottom = box
        box = [top, 1 - right, bottom, 1 - left]
    return box


def _places(ascending: Ids, wanted: Ids) -> tuple[Ids, Mask]:
    """Where each wanted id is, and whether it is there at all."""
    if not len(ascending):
        return np.zeros_like(wanted), np.zeros(len(wanted), bool)
    places = np.searchsorted(ascending, wanted) % len(ascending)
    return places, ascending[places] == wanted
