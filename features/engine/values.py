"""The values, other than plain arrays, that methods take and return.

A *row* is an image's position in the set of references that a query is compared with.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.engine.types import FeatureType

T = TypeVar("T")
Rows = NDArray[np.intp]
#: Classes less probable than this are passed over when a code is predicted.
NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class References(Generic[T]):
    """One feature of every reference. Row ``r`` is ``data[slots[r]]``; ``data`` is C-ordered."""

    data: NDArray[Any]
    slots: Rows

    @classmethod
    def of(cls, features: ArrayLike) -> "References[Any]":
        data = np.ascontiguousarray(features)
        return cls(data, np.arange(len(data)))

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, rows: Rows | int) -> NDArray[Any]:
        return np.asarray(self.data[self.slots[rows]])


class Sample(list[T]):
    """A value for each member of the bounded sample that a fit is estimated from.

    Item ``r`` belongs to row ``r``. A sample of distances holds the first members only, each as a
    query against the members that are not of its patient.
    """


@dataclass(frozen=True, eq=False)
class Candidates:
    """The rows to compare with, ascending.

    After a shortlist, ``anchors`` further rows follow them: a fixed sample of all references, which
    is never ranked and stands in for the whole set wherever a mean over it is needed.
    """

    feature_type: ClassVar = FeatureType("candidates", "The references to compare a query with.")

    rows: Rows
    anchors: int = 0

    @classmethod
    def all(cls, count: int) -> "Candidates":
        return cls(np.arange(count))

    def __len__(self) -> int:
        return len(self.rows) - self.anchors

    @property
    def ranked(self) -> Rows:
        """The rows without the anchors."""
        return self.rows[: len(self)]


@dataclass(frozen=True, eq=False)
class Distances:
    """One query's distance to each of its candidates: a row of a result matrix."""

    feature_type: ClassVar = FeatureType("distances", "A query's distance to each candidate.")

    candidates: Candidates
    values: NDArray[np.float32]

    def mean(self) -> float:
        """The mean distance to all references."""
        values = self.values[-self.candidates.anchors :]
        return float(values.mean()) if len(values) else 0.0

    def nearest(self, count: int | None = None) -> tuple[Rows, NDArray[np.float32]]:
        """The rows and distances of the nearest candidates, nearest first; ties by row."""
        values = self.values[: len(self.candidates)]
        if count is not None and 0 < count < len(values):
            close = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
            order = close[np.argsort(values[close], kind="stable")]
        else:
            order = np.argsort(values, kind="stable")
        return self.candidates.rows[order[:count]], values[order[:count]]

    def among(self, wanted: NDArray[np.bool_]) -> "Distances":
        """Only the candidates whose row is true in ``wanted``. Anchors stay."""
        keep = wanted[self.candidates.rows]
        keep[len(self.candidates) :] = True
        narrowed = Candidates(self.candidates.rows[keep], self.candidates.anchors)
        return Distances(narrowed, self.values[keep])


@dataclass(frozen=True, eq=False)
class Matches(Distances):
    """Distances to a place in each candidate. ``boxes`` holds the places."""

    feature_type: ClassVar = FeatureType(
        "matches", "A query's distance to a box in each candidate.", Distances.feature_type
    )

    boxes: NDArray[Any]

    def best(self, count: int) -> Rows:
        """The positions of the nearest matches."""
        return np.argsort(self.values[: len(self.candidates)], kind="stable")[:count]

    def improved(self, at: Rows, factors: ArrayLike, boxes: ArrayLike | None = None) -> "Matches":
        """With the distances at some positions multiplied, and their boxes replaced."""
        values, places = self.values.copy(), self.boxes.copy()
        values[at] *= np.asarray(factors, np.float32)
        if boxes is not None:
            places[at] = boxes
        return Matches(self.candidates, values, places)

    def by_row(self) -> dict[int, list[float]]:
        return dict(
            zip(self.candidates.ranked.tolist(), self.boxes.round(4).tolist(), strict=False)
        )


@dataclass(frozen=True, eq=False)
class Labels:
    """The classes of each row.

    ``classes[r]`` holds positions in ``names``, padded with -1. ``weights[r]`` is each one's share
    of the row's vote, padded with 0.
    """

    feature_type: ClassVar = FeatureType("labels", "The classes of each reference.")

    names: tuple[str, ...]
    classes: NDArray[np.int32]
    weights: NDArray[np.float32]
    #: The rows, if any, that are known only to be in one of their classes. They vote for all of
    #: these, and are an example of none.
    coarse: NDArray[np.bool_] | None = None
    #: By class, the row that a person picked as its prototype.
    picks: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: Sequence[str | Iterable[str]]) -> "Labels":
        """Labels from a name, or any number of names, per row."""
        sets = [[entry] if isinstance(entry, str) else list(entry) for entry in labels]
        rows = np.repeat(np.arange(len(sets)), [len(entry) for entry in sets])
        names = [name for entry in sets for name in entry]
        return cls.linked(len(sets), names, rows, np.arange(len(rows)), np.ones(len(rows)))

    @classmethod
    def linked(
        cls, count: int, classes: Sequence[str | None], rows: Rows, links: Rows, weights: ArrayLike
    ) -> "Labels":
        """``count`` rows, of which ``rows[i]`` has ``classes[links[i]]`` unless that is None."""
        names = tuple(sorted({name for name in classes if name is not None}))
        position = {name: number for number, name in enumerate(names)}
        numbers = np.array([position.get(name, -1) for name in classes], np.intp)[links]  # type: ignore[arg-type]
        named = (numbers >= 0) & (np.asarray(weights) > 0)
        pairs, pair = np.unique_inverse(rows[named] * len(names) + numbers[named])
        rows, numbers = np.divmod(pairs, max(len(names), 1))
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        table = np.full((count, columns.max(initial=0) + 1), -1, np.int32)
        shares = np.zeros(table.shape, np.float32)
        table[rows, columns] = numbers
        shares[rows, columns] = np.bincount(pair, np.asarray(weights)[named])
        return cls(names, table, shares / np.maximum(shares.sum(axis=1, keepdims=True), 1))

    def __len__(self) -> int:
        return len(self.classes)

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        return self.classes[:, 0] >= 0

    @cached_property
    def main(self) -> Rows:
        """Each row's class with the largest share of its vote, or -1."""
        return self.classes[np.arange(len(self)), self.weights.argmax(axis=1)].astype(np.intp)

    def take(self, rows: Rows) -> "Labels":
        coarse = None if self.coarse is None else self.coarse[rows]
        picks = {
            name: int(at) for name, row in self.picks.items() for at in np.flatnonzero(rows == row)
        }
        return Labels(self.names, self.classes[rows], self.weights[rows], coarse, picks)

    def without(self, hidden: NDArray[np.bool_]) -> "Labels":
        """The same rows, with those that are true in ``hidden`` unlabelled."""
        column = hidden[:, None]
        weights = np.where(column, np.float32(0), self.weights)
        classes = np.where(column, np.int32(-1), self.classes)
        picks = {name: row for name, row in self.picks.items() if not hidden[row]}
        return Labels(self.names, classes, weights, self.coarse, picks)

    def votes(self, rows: Rows) -> NDArray[np.float32]:
        """A matrix of rows x classes with each row's share for each class."""
        matrix = np.zeros((len(rows), len(self.names) + 1), np.float32)
        np.put_along_axis(matrix, self.classes[rows], self.weights[rows], axis=1)
        return matrix[:, :-1]


@dataclass(frozen=True, eq=False)
class Posteriors:
    """A probability for each class of the labels, and the classes' positions, best first."""

    feature_type: ClassVar = FeatureType("posteriors", "A probability for each class.")

    names: tuple[str, ...]
    probabilities: NDArray[np.float64]
    ranking: Rows

    def ranked(self) -> list[tuple[str, float]]:
        return [(self.names[c], float(self.probabilities[c])) for c in self.ranking]

    def likely(self) -> tuple[list[str], NDArray[np.float64]]:
        """The classes that a predicted code has to weigh, and their probabilities."""
        likely = np.flatnonzero(self.probabilities > NEGLIGIBLE)
        return [self.names[c] for c in likely], self.probabilities[likely]
