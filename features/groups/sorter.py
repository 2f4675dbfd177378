"""Groups of like images, what the labels so far suggest for each, and which to ask about next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # It loads a subpackage at its first use. Those here would slow the server's start.
from numpy.typing import NDArray

from features.engine.values import Labels, References, Rows
from features.groups.space import SAMPLE, Space, Vectors, positions, spaced, unit

#: The unlabelled images make this many groups, unless their mean size would leave this range.
GROUPS, SMALLEST, LARGEST = 100, 3, 500
#: A member is doubtful if its cosine with the group's centre is this far below the median.
DOUBT = 0.1
#: The images are cut into this many kinds to find unusual ones, if there are enough of them.
KINDS, ENOUGH = 40, 100
#: A kind is unusual if it is at most this like the rest, relative to the median kind, and if it has
#: at most this share of the images, or this few.
APART, RARE, FEW = 0.78, 0.05, 40
#: The regression's kernel is exp(GAMMA (cos - 1)). It learns from this many labelled images, and is
#: asked about this many members of each group.
GAMMA, RIDGE, EXAMPLES, ASKED = 4, 0.1, 1024, 32
#: A group is offered this many names, each with at least this vote.
NAMES, LEAST = 3, 0.1


@dataclass(frozen=True, eq=False)
class Group:
    #: The most typical first, and the doubtful ones last.
    members: Rows
    doubtful: int
    #: Whether it is unlike all other images, as slices and documents are among radiographs.
    unusual: bool
    #: Names with their votes, the best first.
    suggestions: list[tuple[str, float]]
    #: The members, each weighted by the uncertainty of its suggestion: what naming them teaches.
    lesson: float

    @property
    def typical(self) -> int:
        return int(self.members[0])


@dataclass(frozen=True, eq=False)
class Sorter:
    """Groups the rows that have no label.

    >>> groups = Sorter(Space.of(References.of(features)), Labels.of(names)).groups()
    """

    space: Space
    labels: Labels
    unusual: Sequence[Rows] = ()

    def groups(self, count: int | None = None) -> list[Group]:
        """Every unlabelled row in one of ``count`` groups, the largest first."""
        waiting = ~self.labels.labelled
        total = int(waiting.sum())
        count = count or min(math.ceil(total / SMALLEST), max(GROUPS, total // LARGEST))
        # A kind that is mostly labelled is no junk. Unusual ones get half the groups at most.
        kinds = [rows[waiting[rows]] for rows in self.unusual if waiting[rows].mean() > 0.5]
        kinds = kinds[: count // 2]
        for rows in kinds:
            waiting[rows] = False
        parts = self.space.cut(np.flatnonzero(waiting), count - len(kinds))
        found = [self._group(rows, True) for rows in kinds]
        return _by_size(found + [self._group(rows, False) for rows in parts])

    def split(self, group: Group) -> list[Group]:
        """Its two halves, the larger first. A single image stays as it is."""
        halves = self.space.cut(np.sort(group.members), 2, fine=True)
        return _by_size([self._group(rows, group.unusual) for rows in halves])

    def _group(self, rows: Rows, unusual: bool) -> Group:
        vectors = self.space.vectors[rows]
        likeness = vectors @ unit(vectors.mean(axis=0))
        members = rows[np.argsort(-likeness, kind="stable")]
        doubtful = int((likeness < np.median(likeness) - DOUBT).sum())
        votes = self._votes(spaced(members, ASKED))
        ranked = np.sort(np.pad(votes, ((0, 0), (0, 2))), axis=1)
        uncertainty = 1 - np.clip(ranked[:, -1] - ranked[:, -2], 0, 1)
        mean = votes.mean(axis=0).clip(0, 1)
        best = [number for number in np.argsort(-mean)[:NAMES] if mean[number] >= LEAST]
        suggestions = [(self.labels.names[number], float(mean[number])) for number in best]
        lesson = float(np.square(uncertainty).mean() * len(rows))
        return Group(members, doubtful, unusual, suggestions, lesson)

    def _votes(self, rows: Rows) -> NDArray[np.float32]:
        examples, weights = self._regression
        return np.asarray(_kernel(self._points(rows), examples) @ weights)

    @cached_property
    def _regression(self) -> tuple[Vectors, NDArray[np.float32]]:
        """Kernel ridge regression on examples of every class. Far from them, all votes are 0."""
        labelled = np.flatnonzero(self.labels.labelled)
        ranks = np.zeros(len(labelled))
        for own in positions(self.labels.main[labelled]):
            ranks[np.random.default_rng(0).permutation(own)] = np.arange(len(own))
        rows = labelled[np.argsort(ranks, kind="stable")[:EXAMPLES]]
        examples = self._points(rows)
        kernel = _kernel(examples, examples) + RIDGE * np.eye(len(rows), dtype=np.float32)
        votes = self.labels.votes(rows).astype(np.float32)
        return examples, scipy.linalg.cho_solve(scipy.linalg.cho_factor(kernel), votes)

    def _points(self, rows: Rows) -> Vectors:
        return unit(np.hstack([self.space.vectors[rows], self.space.smooth[rows]]))


def most_instructive(groups: Sequence[Group]) -> Group:
    """The group to ask about next. Before any label, that is the largest."""
    return max(groups, key=lambda group: group.lesson)


def unusual_kinds(space: Space, features: References[Any], cells: int = 1) -> list[Rows]:
    """The small kinds of image that lie apart from all others, the farthest first.

    A feature is summed over its ``cells``. What a picture is made of tells a slice from a
    radiograph better than where in the picture that is.
    """
    if len(space) < ENOUGH:
        return []
    everything = np.arange(len(space))
    kinds = space.cut(everything, min(KINDS, len(space) // 10))
    shown = [spaced(rows, SAMPLE // KINDS) for rows in kinds]
    owners = np.repeat(np.arange(len(kinds)), [len(rows) for rows in shown])
    gists = features[np.concatenate(shown)].reshape(len(owners), cells, -1).sum(1, np.float32)
    vectors = unit(gists - gists.mean(axis=0))
    likeness = np.array(
        [
            np.median((vectors[owners == kind] @ vectors[owners != kind].T).max(axis=1, initial=-1))
            for kind in range(len(kinds))
        ]
    )
    apart = likeness < APART * np.median(likeness)
    return [
        kinds[kind]
        for kind in np.argsort(likeness)
        if apart[kind] and len(kinds[kind]) <= max(RARE * len(space), FEW)
    ]


def _kernel(first: Vectors, second: Vectors) -> NDArray[np.float32]:
    return np.asarray(np.exp(GAMMA * (first @ second.T - 1)))


def _by_size(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (-len(group.members), group.typical))
