"""The shortlist: a cheap distance chooses the candidates for the costly ones."""

from typing import Annotated

import numpy as np

from features.distances.euclidean import euclidean
from features.engine.methods import Range, method
from features.engine.types import Array
from features.engine.values import Candidates, References, Rows

ANCHORS = 128


@method()
def shortlist(
    query: Array,
    references: References[Array],
    candidates: Candidates,
    *,
    keep: Annotated[int, Range(1, 100_000)] = 512,
    above: Annotated[int, Range(0, 10**9)] = 4096,
) -> Candidates:
    """The ``keep`` candidates nearest by Euclidean distance, once there are more than ``above``.

    128 evenly spaced references follow them as anchors, from which means over all references are
    estimated.
    """
    if len(candidates) <= max(keep, above):
        return candidates
    return anchored(euclidean(query, references, candidates).nearest(keep)[0], len(references))


def anchored(rows: Rows, references: int, count: int = ANCHORS) -> Candidates:
    anchors = np.linspace(0, references - 1, count).astype(np.intp)
    return Candidates(np.concatenate([np.sort(rows), anchors]), count)
