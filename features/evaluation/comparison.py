"""Whether two runs differ by more than chance."""

from dataclasses import dataclass

import numpy as np

from features.engine.store import Numbers
from features.evaluation.outcomes import Outcomes


@dataclass(frozen=True, eq=False)
class Comparison:
    """Of the samples that two runs share, the ids that only one of them has right."""

    shared: int
    gained: Numbers
    lost: Numbers

    @classmethod
    def of(cls, first: Outcomes, second: Outcomes) -> "Comparison":
        ids, ours, theirs = np.intersect1d(first.samples, second.samples, return_indices=True)
        before, after = first.right[ours], second.right[theirs]
        return cls(len(ids), ids[after & ~before], ids[before & ~after])

    @property
    def p_value(self) -> float:
        """McNemar's exact two-sided test."""
        from scipy.special import bdtr

        counts = len(self.gained), len(self.lost)
        return min(2 * float(bdtr(min(counts), sum(counts), 0.5)), 1.0)
