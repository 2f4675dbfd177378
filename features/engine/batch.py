"""Many queries against one set of references, through the same executor as a single one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from features import deadline
from features.engine.executor import Answer, Model, Values, answer, compute
from features.engine.network import LABELS
from features.engine.plan import Scope, Step
from features.engine.store import Images, Matrix, Numbers, Store
from features.engine.values import Candidates, Distances, Labels, References
from features.parallel import spread

T = TypeVar("T")

#: Result matrices with more entries than this (1 GB) are not kept.
MATRIX_ENTRIES = 1 << 28
BLOCK_ENTRIES = 1 << 20


@dataclass
class Batch:
    """Each sample is a query against the references that are not its copies or of its patient."""

    store: Store
    samples: Images
    references: Images
    leave_out_patient: bool = True
    #: Whether shortlists are bypassed.
    exhaustive: bool = True
    _loaded: dict[tuple[str, str], Any] = field(default_factory=dict)

    def copies(self) -> Mapping[int, Numbers]:
        """See ``Store.copies``. The store is asked once, before any thread needs the answer."""
        load = partial(self.store.copies, self.samples)
        copies: Mapping[int, Numbers] = self._once("copies", self.samples.key, load)
        return copies

    def candidates(self, row: int) -> Candidates:
        others = self.references.digests != self.samples.digests[row]
        if (copies := self.copies().get(int(self.samples.ids[row]))) is not None:
            others &= ~np.isin(self.references.digests, copies)
        if self.leave_out_patient:
            others &= self.references.groups != self.samples.groups[row]
        if self.store.deleted:
            others &= ~np.isin(self.references.ids, [*self.store.deleted])
        return Candidates(np.flatnonzero(others))

    def values(self, model: Model, step: str, labels: Labels | None) -> list[Any]:
        """One step's value for every sample."""
        given = self._given(model, [step], labels)
        self.copies()

        def one(row: int) -> Any:
            shared, own = given(row, self.candidates(row))
            return compute(model.plan, step, shared | own)

        return _spread_rows(one, range(len(self.samples)))

    def answers(
        self, model: Model, labels: Labels, rows: Iterable[int], read: Callable[[int, Answer], T]
    ) -> list[T]:
        """What ``read`` makes of the answer for each of the samples in ``rows``."""
        given = self._given(model, model.plan.outputs.values(), labels)
        self.copies()

        def one(row: int) -> T:
            image, candidates = int(self.samples.ids[row]), self.candidates(row)
            picture = partial(self.store.picture, image)
            found = answer(model.plan, *given(row, candidates), picture)
            copies = [
                self.references.digests[suspect]
                for suspect in found.suspected_copies()
                if self.store.is_turned_copy(image, int(self.references.ids[suspect]))
            ]
            if copies:
                rows = candidates.rows[~np.isin(self.references.digests[candidates.rows], copies)]
                found = answer(model.plan, *given(row, Candidates(rows)), picture)
            return read(row, found)

        return _spread_rows(one, rows)

    def matrix(self, model: Model, step: Step) -> Matrix:
        """A comparison's result matrix: every sample against every reference."""

        def blocks() -> Iterator[Matrix]:
            given = self._given(model, step.inputs.values(), None)
            everything = Candidates.all(len(self.references))

            def one(row: int) -> Any:
                shared, own = given(row, everything)
                return compute(model.plan, step.name, shared | own).values

            rows, height = range(len(self.samples)), BLOCK_ENTRIES // len(self.references) + 8
            for top in rows[::height]:
                yield np.stack(_spread_rows(one, rows[top : top + height]))

        context = model.contexts[step.name]
        load = partial(self.store.matrix, context, self.samples, self.references, blocks)
        matrix: Matrix = self._once("matrix", context.key, load)
        return matrix

    def _given(
        self, model: Model, targets: Iterable[str], labels: Labels | None
    ) -> Callable[[int, Candidates], tuple[Values, Values]]:
        """Load what the targets need. The result gives a sample's shared and own values."""
        plan, targets = model.plan, list(targets)
        bypassed = plan.shortlists if self.exhaustive else []
        keep = self.exhaustive and 0 < len(self.samples) * len(self.references) <= MATRIX_ENTRIES
        tabled = {s.name for s in plan.steps.values() if s.is_comparison and keep}
        collected = {s.name for s in plan.in_scope(Scope.REFERENCES)}
        ends = {*model.fits, *plan.stored, *bypassed, *collected}
        needed = plan.needs(targets, ends | tabled)
        # A turned query is in no matrix, so it needs the references themselves.
        scanned = plan.needs(targets, ends) if plan.outputs.get("turns") in targets else needed
        shared: Values = {**model.fits, LABELS: labels}
        for step in scanned:
            if step.name in collected:
                shared[step.name] = self._features(model, step.inputs["feature"], self.references)
        features = {
            s.name: self._features(model, s.name, self.samples)
            for s in needed
            if s.name in plan.stored
        }
        matrices = {s.name: self.matrix(model, s) for s in needed if s.name in tabled}

        def given(row: int, candidates: Candidates) -> tuple[Values, Values]:
            own: Values = {name: values[row] for name, values in features.items()}
            for name, matrix in matrices.items():
                own[name] = Distances(candidates, matrix[row][candidates.rows])
            return shared | plan.among(candidates, self.exhaustive), own

        return given

    def _features(self, model: Model, step: str, images: Images) -> References[Any]:
        load = partial(self.store.features, model, step, images)
        features: References[Any] = self._once(images.key, model.contexts[step].key, load)
        return features

    def _once(self, kind: str, key: str, load: Callable[[], Any]) -> Any:
        if (kind, key) not in self._loaded:
            self._loaded[kind, key] = load()
        return self._loaded[kind, key]


def _spread_rows(one: Callable[[int], T], rows: Iterable[int]) -> list[T]:
    """Each task gets eight rows, because handing a task over costs as much as a small query."""
    rows = list(rows)
    chunks = [rows[start : start + 8] for start in range(0, len(rows), 8)]
    parts = spread(deadline.carried(lambda chunk: list(map(one, chunk))), chunks)
    return [value for part in parts for value in part]
