"""A store for trying many plans, which leaves no result matrix behind for each of them."""

from collections import OrderedDict
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np

from features.engine.batch import Batch
from features.engine.contexts import Context
from features.engine.executor import Model
from features.engine.store import Images, Matrix, Numbers, Store
from features.engine.types import Fit, Picture
from features.engine.values import Distances, References
from features.evaluation.evaluator import Evaluator

#: The bytes of matrices and fits that stay in memory. The least recently used go first.
BUDGET = 1 << 30


class Scratch:
    """Features go to the lasting store. Matrices, and fits to distances, stay in memory.

    The matrices of the contexts in ``kept`` go to the lasting store too. ``pulse`` is called
    throughout long work, and may raise to end it.
    """

    def __init__(self, lasting: Store, pulse: Callable[[], None], kept: Container[str] = ()):
        self.lasting, self.pulse, self.kept = lasting, pulse, kept
        self.deleted = lasting.deleted
        self._recent: OrderedDict[tuple[str, ...], tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    def evaluator(self, like: Evaluator) -> Evaluator:
        """A new evaluator for the same images and labels. It keeps each matrix that it reads."""
        old = like.batch
        batch = Batch(self, old.samples, old.references, old.leave_out_patient)
        return Evaluator(batch, like.judge, lambda done, total, stage: self.pulse())

    def picture(self, image: int) -> Picture:
        return self.lasting.picture(image)

    def copies(self, images: Images) -> Mapping[int, Numbers]:
        return self.lasting.copies(images)

    def is_turned_copy(self, image: int, other: int) -> bool:
        return self.lasting.is_turned_copy(image, other)

    def features(self, model: Model, step: str, images: Images) -> References[Any]:
        return self.lasting.features(model, step, images)

    def fit(self, context: Context, members: Images, estimate: Callable[[], Fit]) -> Fit:
        if all(given.type != Distances.feature_type.name for given in context.inputs.values()):
            return self.lasting.fit(context, members, estimate)
        fit: Fit = self._remembered((context.key,), estimate)
        return fit

    def matrix(
        self,
        context: Context,
        samples: Images,
        references: Images,
        blocks: Callable[[], Iterator[Matrix]],
    ) -> Matrix:
        if context.key in self.kept:
            return self.lasting.matrix(context, samples, references, blocks)

        def whole() -> dict[str, Matrix]:
            values, top = np.empty((len(samples), len(references)), np.float32), 0
            for block in blocks():
                values[top : top + len(block)], top = block, top + len(block)
                self.pulse()
            return {"values": values}

        return self._remembered((context.key, samples.key, references.key), whole)["values"]

    def _remembered(self, key: tuple[str, ...], make: Callable[[], Fit]) -> Fit:
        if key not in self._recent:
            made = make()
            self._recent[key] = made, sum(array.nbytes for array in made.values())
            self._bytes += self._recent[key][1]
        self._recent.move_to_end(key)
        while self._bytes > BUDGET and len(self._recent) > 1:
            self._bytes -= self._recent.popitem(last=False)[1][1]
        arrays: Fit = self._recent[key][0]
        return arrays
