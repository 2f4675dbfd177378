"""Compares one sample's distances and posteriors with its true classes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.codes import CodeTable, parse_code
from features.codes.score import cautious_code, common_code, image_score
from features.engine.values import Candidates, Distances, Labels, Posteriors
from features.evaluation.outcomes import GUESSES, NEIGHBOURS, Classes


class Judge:
    """``names`` are the references' classes, followed by those that only samples have."""

    def __init__(
        self,
        truth: Labels,
        labels: Labels,
        key: Callable[[str], str] = str,
        table: CodeTable | None = None,
    ) -> None:
        """Two spellings with one ``key`` are one class. ``table`` defaults to the labels' codes."""
        names = {key(name): name for name in labels.names}
        for name in truth.names:
            names.setdefault(key(name), name)
        position = {known: number for number, known in enumerate(names)}
        aligned = np.array([*(position[key(name)] for name in truth.names), -1], np.int32)
        self.names, self.labels = tuple(names.values()), labels
        self.truth: Classes = aligned[truth.classes]
        self.table = table or CodeTable.from_codes(self.names)
        self._codes = [parse_code(name) for name in self.names]

    def rank(self, row: int, posteriors: Posteriors) -> int:
        """The place of the sample's best true class. One that no reference has comes after all."""
        places = np.flatnonzero(self._true(row)[posteriors.ranking])
        return int(places[0] if len(places) else len(posteriors.ranking)) + 1

    def result(
        self,
        row: int,
        allowed: Candidates,
        distances: Distances,
        posteriors: Posteriors,
        *,
        by_vote: bool,
        unfamiliar: bool = False,
    ) -> tuple[Any, ...]:
        """A ``RESULT``. With ``by_vote``, the predicted code is the voters' common code."""
        posteriors = self._among(allowed, posteriors)
        relevant = np.asarray(self._true(row)[self.labels.classes].any(axis=1))
        rows, values = distances.among(self.labels.labelled).nearest()
        hits, guesses = relevant[rows], posteriors.ranking[:GUESSES]
        return (
            _padded(guesses, GUESSES, -1),
            _padded(posteriors.probabilities[guesses], GUESSES, 0),
            self.rank(row, posteriors),
            _padded(rows, NEIGHBOURS, -1),
            _padded(values / (distances.mean() or 1), NEIGHBOURS, np.inf),
            hits[:1].any(),
            hits[:10].sum() / max(len(hits[:10]), 1),
            average_precision(hits, int(relevant[allowed.rows].sum())),
            unfamiliar,
            *self._scored(row, posteriors, by_vote),
        )

    def _among(self, allowed: Candidates, posteriors: Posteriors) -> Posteriors:
        """Ranks no class that is known only from the sample's own label, or its patient's."""
        present = np.zeros(len(self.names) + 1, bool)
        present[self.labels.classes[allowed.rows]] = True
        ranking = posteriors.ranking[present[posteriors.ranking]]
        return replace(posteriors, ranking=ranking) if len(ranking) else posteriors

    def _true(self, row: int) -> NDArray[np.bool_]:
        """Whether each class is one of the sample's. An extra false item serves the index -1."""
        true = np.zeros(len(self.names) + 1, bool)
        true[self.truth[row]] = True
        true[-1] = False
        return true

    def _scored(self, row: int, posteriors: Posteriors, by_vote: bool) -> tuple[str, float, float]:
        truths = [code for c in self.truth[row] if c >= 0 and (code := self._codes[c])]
        if not truths:
            return "", np.nan, np.nan
        names, probabilities = posteriors.likely()
        code = common_code(names) if by_vote else cautious_code(names, probabilities, self.table)
        score, plain = (
            min(image_score(truth, prediction, self.table) for truth in truths)
            for prediction in (code, self._codes[posteriors.ranking[0]])
        )
        return code, score, plain


def average_precision(hits: NDArray[np.bool_], relevant: int) -> float:
    """The mean precision at each relevant reference; 0 at one that the ranking lacks."""
    places = np.flatnonzero(hits) + 1
    return float((np.arange(1, len(places) + 1) / places).sum() / relevant) if relevant else np.nan


def _padded(values: NDArray[Any], length: int, padding: float) -> list[float]:
    return [*values[:length].tolist(), *[padding] * (length - len(values))]
