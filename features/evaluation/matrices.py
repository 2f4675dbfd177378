"""Evaluates result matrices that no plan computed, such as an outside system's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from features.classifiers.neighbours import knn
from features.distances.combination import combine
from features.engine.store import Matrix
from features.engine.values import Candidates, Distances, Rows
from features.evaluation.evaluator import Evaluator, Watcher
from features.evaluation.outcomes import RESULT, Outcomes

#: The parameters of ``combine``, and so the most matrices that can be combined.
WEIGHTS = ("first_weight", "second_weight", "third_weight", "fourth_weight")


@dataclass(frozen=True, eq=False)
class Part:
    """A matrix, with its row for each sample and its column for each reference."""

    matrix: Matrix
    rows: Rows
    columns: Rows
    is_score: bool = False
    weight: float = 1.0

    def distances(self, row: int, candidates: Candidates) -> Distances:
        """A score s becomes 1 - s. Values are shifted to be 0 or more, and NaN is farthest."""
        values = self.matrix[self.rows[row]][self.columns[candidates.rows]]
        values = 1 - values if self.is_score else values
        known = np.isfinite(values)
        values = values - values[known].min(initial=0)
        farthest = np.nextafter(values[known].max(initial=0) * np.float32(1.001), np.inf)
        return Distances(candidates, np.where(known, values, farthest))


def run_matrices(evaluator: Evaluator, parts: Sequence[Part], k: int, watch: Watcher) -> Outcomes:
    """Combine the matrices by equations 1 and 2, and let the k nearest references vote."""
    batch, judge = evaluator.batch, evaluator.judge
    weights: dict[str, Any] = {WEIGHTS[n]: part.weight for n, part in enumerate(parts)}
    results = np.empty(len(batch.samples), RESULT)
    for row in range(len(results)):
        evaluator.progress(row, len(results), "Classifying")
        candidates = batch.candidates(row)
        first, *others = (part.distances(row, candidates) for part in parts)
        distances = combine(first, *others, **weights) if others else first
        watch(row, distances)
        posteriors = knn(distances, judge.labels, k=k)
        results[row] = judge.result(row, candidates, distances, posteriors, by_vote=True)
    return evaluator.outcomes(results)
