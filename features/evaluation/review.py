"""Finds the samples that say more about the archive than about the classifier."""

import numpy as np

from features.engine.values import Rows
from features.evaluation.outcomes import Outcomes

#: This many neighbours are asked, of which ``AGREEING`` must have the predicted class.
WITNESSES, AGREEING = 5, 4
#: A near-duplicate is at most this share of the usual nearest distance away.
DUPLICATE = 0.2


def suspects(outcomes: Outcomes) -> Rows:
    """The samples whose one label is likely wrong, the most likely first.

    Their neighbours agree on another class, although there are references of the sample's own.
    """
    votes = np.vstack([outcomes.votes, np.full(outcomes.votes.shape[1], -1)])
    classes, label = votes[outcomes.results["neighbours"]], outcomes.truth[:, 0]
    against = (classes == outcomes.predicted[:, None, None]).any(axis=2)
    backed = (classes == label[:, None, None]).any(axis=2)[:, :WITNESSES].any(axis=1)
    examples = np.bincount(votes[votes >= 0], minlength=len(outcomes.names))[label]
    rows = np.flatnonzero(
        ~outcomes.right
        & ((outcomes.truth >= 0).sum(axis=1) == 1)
        & (against[:, :WITNESSES].sum(axis=1) >= AGREEING)
        & ~backed
        & (examples >= AGREEING)
    )
    nearest = outcomes.results["distances"][rows, 0]
    return rows[np.lexsort((nearest, -outcomes.confidence[rows], -against[rows].sum(axis=1)))]


def near_duplicates(outcomes: Outcomes) -> Rows:
    """The samples that are almost the same as their nearest neighbour. Each pair comes once."""
    distances = outcomes.results["distances"]
    # The scale is the distance to the third neighbour, because most images may have a duplicate.
    usual = distances[:, 2][np.isfinite(distances[:, 2])]
    close = np.flatnonzero(distances[:, 0] <= DUPLICATE * (np.median(usual) if len(usual) else 0))
    pairs: dict[frozenset[int], int] = {}
    for row in close[np.argsort(distances[close, 0], kind="stable")].tolist():
        neighbour = outcomes.references[outcomes.results["neighbours"][row, 0]]
        pairs.setdefault(frozenset([outcomes.samples[row], neighbour]), row)
    return np.array(list(pairs.values()), np.intp)
