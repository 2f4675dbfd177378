"""Finds the images that show one exposure, though cropped, rescaled, turned, mirrored or inverted.

Neighbours in the space are only suspects, since two films of one patient are neighbours too. A pair
is a duplicate if their gradients agree once one is laid over the other: first those of their
icons, and then those of the pictures, in which a follow-up film's ribs and vessels have moved.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # It loads a subpackage at its first use. Those here would slow the server's start.

from features.engine.types import Picture
from features.engine.values import References, Rows
from features.groups.overlay import SAME, agreements, close_agreement, posed
from features.groups.space import LISTED, Space
from features.parallel import spread

#: Two rows that show one exposure, and their agreement.
Match = tuple[int, int, float]

#: Each image is compared with all its listed neighbours, unless that makes more comparisons than
#: this. It is compared with the fewest in any case.
COMPARISONS, FEWEST = 500_000, 4
#: The least correlation of two icons whose pictures are compared.
LIKELY = 0.88
#: A pair's pictures are not compared if both have been compared with this many others.
TRIES = 2
#: A thread takes this many pairs at a time, and progress is reported after this many.
BLOCK, REPORTED = 512, 16384


def duplicates(
    space: Space,
    gradients: References[Any],
    picture: Callable[[int], Picture | None],
    progress: Callable[[int, int, str], None] = lambda done, total, stage: None,
) -> list[Rows]:
    """The sets of two or more rows that show one exposure.

    ``gradients`` are those of ``sobel``. ``picture`` gives a row's thumbnail, unless it is lost.
    """
    rows = np.arange(len(space))
    pairs = pairs_of(rows, space.neighbours[:, : compared_with(len(space)) + 1])
    return [np.array(sorted(own)) for own in sets_of(matches(pairs, gradients, picture, progress))]


def compared_with(count: int) -> int:
    """The neighbours that each of this many images is compared with."""
    return min(LISTED, max(FEWEST, COMPARISONS // count))


def pairs_of(rows: Rows, near: Rows) -> Rows:
    """Each row with each of its neighbours in ``near``, every pair once."""
    own, count = rows[:, None], max(rows.max(), near.max()) + 1
    keys = np.unique((np.minimum(own, near) * count + np.maximum(own, near))[own != near])
    return np.column_stack(np.divmod(keys, count))


def matches(
    pairs: Rows,
    gradients: References[Any],
    picture: Callable[[int], Picture | None],
    progress: Callable[[int, int, str], None],
) -> list[Match]:
    """Enough of the pairs that show one exposure to connect all of them, with their agreement."""
    scores, poses = np.zeros(len(pairs)), np.zeros(len(pairs), np.intp)

    def compare(start: int) -> None:
        some = slice(start, start + BLOCK)
        scores[some], poses[some] = agreements(*(gradients[rows] for rows in pairs[some].T))

    for done in range(0, len(pairs), REPORTED):
        progress(done, len(pairs), "Comparing icons")
        spread(compare, range(done, min(done + REPORTED, len(pairs)), BLOCK))
    likely = np.argsort(-scores, kind="stable")[: (scores >= LIKELY).sum()]
    sets, tried, found = (
        scipy.cluster.hierarchy.DisjointSet(np.unique(pairs[likely]).tolist()),
        Counter[int](),
        [],
    )
    for done, at in enumerate(likely):
        progress(done, len(likely), "Comparing pictures")
        first, second = pairs[at].tolist()
        if sets.connected(first, second) or min(tried[first], tried[second]) >= TRIES:
            continue
        tried.update([first, second])
        one, other = picture(first), picture(second)
        if one is None or other is None:
            continue
        if (agreement := close_agreement(one, posed(other, poses[at]))) >= SAME:
            sets.merge(first, second)
            found.append((first, second, agreement))
    return found


def sets_of(found: list[Match]) -> list[list[int]]:
    sets = scipy.cluster.hierarchy.DisjointSet(row for match in found for row in match[:2])
    for first, second, _ in found:
        sets.merge(first, second)
    return sorted(map(sorted, sets.subsets()))
