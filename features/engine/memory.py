"""A collection held in memory, for notebooks and scripts."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from features.engine.contexts import Context
from features.engine.executor import Answer, Model, Values, answer, compute, extract, turned
from features.engine.fitting import Fitter
from features.engine.network import CANDIDATES, LABELS, ROOT, Network
from features.engine.plan import Plan, Scope
from features.engine.store import Images, Matrix, Numbers
from features.engine.types import Fit, Picture
from features.engine.values import Candidates, Labels, References


class MemoryStore:
    """The store protocol over a list of pictures. An image's id is its position."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        self.pictures = pictures
        self.deleted: set[int] = set()
        self._kept: dict[tuple[Any, ...], Any] = {}

    def picture(self, image: int) -> Picture:
        return self.pictures[image]

    def copies(self, images: Images) -> Mapping[int, Numbers]:
        return {}

    def is_turned_copy(self, image: int, other: int) -> bool:
        return _is_turned(self.pictures[image], self.pictures[other])

    def features(self, model: Model, step: str, images: Images) -> References[Any]:
        return References.of([self._feature(model, step, image) for image in images.ids.tolist()])

    def fit(self, context: Context, members: Images, estimate: Callable[[], Fit]) -> Fit:
        if (context.key,) not in self._kept:
            self._kept[context.key,] = estimate()
        fit: Fit = self._kept[context.key,]
        return fit

    def matrix(
        self,
        context: Context,
        samples: Images,
        references: Images,
        blocks: Callable[[], Iterator[Matrix]],
    ) -> Matrix:
        key = context.key, samples.key, references.key
        if key not in self._kept:
            self._kept[key] = np.concatenate(list(blocks()))
        matrix: Matrix = self._kept[key]
        return matrix

    def remember(self, context: Context, image: int, value: Any) -> None:
        """Takes an image's feature that was computed elsewhere."""
        self._kept[context.key, image] = value

    def _feature(self, model: Model, step: str, image: int) -> Any:
        keys = {name: (context.key, image) for name, context in model.contexts.items()}
        if keys[step] not in self._kept:
            known = {name: self._kept[key] for name, key in keys.items() if key in self._kept}
            known |= {**model.fits, ROOT: self.pictures[image]}
            for name, value in extract(model.plan, [step], known).items():
                self._kept[keys[name]] = value
        return self._kept[keys[step]]


class Collection:
    """Pictures with their labels and patients, searchable with any network.

    >>> collection = Collection(pictures, labels)
    >>> found = collection.searcher(experiments()["icons"])(picture)
    >>> found.distances.nearest(5), found.posteriors.ranked()
    """

    def __init__(
        self,
        pictures: Sequence[Picture],
        labels: Sequence[str | Iterable[str]] | None = None,
        patients: Sequence[str] | None = None,
    ) -> None:
        self.store = MemoryStore(pictures)
        self.labels = Labels.of([()] * len(pictures) if labels is None else labels)
        digests = np.array([_number(picture.tobytes()) for picture in pictures], np.int64)
        groups = digests.copy()
        for row, patient in enumerate([] if patients is None else patients):
            groups[row] = _number(patient.encode()) if patient else digests[row]
        self.images = Images(np.arange(len(pictures)), digests, groups)

    def searcher(self, network: Network) -> Callable[[Picture], Answer]:
        """Fit the network to this collection. The result answers a query picture."""
        plan = Plan.of(network).for_size(len(self.images))
        given = self._given(plan)

        def search(picture: Picture) -> Answer:
            shared = given(picture)
            found = answer(plan, shared, {ROOT: picture}, lambda: picture)
            suspects = found.suspected_copies()
            if copies := [row for row in suspects if _is_turned(picture, self.store.pictures[row])]:
                shared[CANDIDATES] = Candidates(np.setdiff1d(shared[CANDIDATES].rows, copies))
                return answer(plan, shared, {ROOT: picture}, lambda: picture)
            return found

        return search

    def value(
        self, network: Network, node: str, picture: Picture, known: Mapping[str, Any] = {}
    ) -> Any:
        """What one node gives for a query picture. The network may be unfinished elsewhere.

        ``known`` holds, by node, those of the query's features that cannot be computed here.
        """
        plan = Plan.upto(network, [node])
        return compute(plan, node, self._given(plan)(picture) | {**known, ROOT: picture})

    def shared(self, plan: Plan) -> Values:
        """The fits, references and labels that every query starts with."""
        model = Fitter(self.store, self.images, self.labels).fit(plan, self.labels)
        shared: dict[str, Any] = {**model.fits, LABELS: self.labels}
        for step in plan.in_scope(Scope.REFERENCES):
            shared[step.name] = self.store.features(model, step.inputs["feature"], self.images)
        return shared

    def _given(self, plan: Plan) -> Callable[[Picture], Values]:
        shared = self.shared(plan)

        def given(picture: Picture) -> Values:
            others = Candidates(np.flatnonzero(self.images.digests != _number(picture.tobytes())))
            return shared | {CANDIDATES: others}

        return given


def _is_turned(picture: Picture, other: Picture) -> bool:
    return any(np.array_equal(picture, turned(other, turn)) for turn in range(1, 8))


def _number(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)
