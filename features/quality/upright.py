"""Sets turned and inverted films upright, so that they are taken for nothing worse than that."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.familiarity import familiar_kind, strangeness
from features.descriptors.orientation import turns, upright_edges
from features.engine.executor import turned
from features.engine.types import Fit, Picture
from features.engine.values import Rows, Sample
from features.groups.space import Vectors
from features.quality.films import FOLDS, Films, Stack, folds_of, named, part_of
from features.quality.network import ASPECT, ICON, TOKENS

#: A film that is less strange than this is taken to be upright, which saves passes of the encoder.
ORDINARY = 0.6
#: A turn must make a film this much less strange.
GAIN = 0.75
#: Slices that lie in a collection would make each other familiar. So in each of these rounds, this
#: share of the films, the strangest, is left out of the next fit.
ROUNDS, TRIMMED = 2, 0.05


def fit_upright(films: Films, rows: Rows, false_alarms: float) -> Fit:
    """The edges of upright films and the collection's own kind, each without a fold."""
    if not films.encoded or not len(rows):
        return {}
    folds, tokens = folds_of(films.owners(rows)), films.features[TOKENS][rows]
    fit = upright_edges(Sample(films.features[ICON][rows]), Sample(films.features[ASPECT][rows]))
    fit, kept = named("upright", fit | {"folds": folds}), np.ones(len(rows), bool)
    for _ in range(ROUNDS + 1):
        for fold in range(FOLDS):
            others = Sample(tokens[kept & (folds != fold)])
            fit |= named(f"familiar {fold}", familiar_kind(others, false_alarms=false_alarms))
        strange = Upright(films, fit).strangeness(tokens, folds)
        kept = strange <= np.quantile(strange, 1 - TRIMMED)
    return fit


class Upright:
    """Reads films' features. A film that is turned or inverted is encoded again, upright."""

    def __init__(self, films: Films, fit: Fit) -> None:
        self.films, self._edges = films, part_of(fit, "upright")
        self._familiar = [part_of(fit, f"familiar {fold}") for fold in range(FOLDS)]
        self._edges_without: dict[int, Fit] = {}
        #: The rows that have been looked at, each with its features if it had to be turned.
        self._judged: dict[int, Stack | None] = {}
        #: By row, the tokens of every turn that was tried.
        self.tried: dict[int, list[NDArray[Any]]] = {}
        #: The turn that sets each of the turned films upright.
        self.turned: dict[int, int] = {}

    def mirrored(self, row: int, picture: Picture | None) -> Stack | None:
        """The features of the upright film's mirror image, unless its picture is lost."""
        if picture is None:
            return None
        return self.films.features_of(turned(picture, self.turned.get(row, 0))[:, ::-1].copy())

    def strangeness(self, tokens: NDArray[np.int8], folds: Rows) -> Vectors:
        pairs = zip(tokens, folds, strict=True)
        return np.array([strangeness(own, self._familiar[fold])[0] for own, fold in pairs])

    def stack(self, rows: Rows) -> Stack:
        stack, folds = self.films.stack(rows), folds_of(self.films.owners(rows))
        strange = self.strangeness(stack[TOKENS], folds)
        for at in np.flatnonzero(strange > ORDINARY):
            if (row := int(rows[at])) not in self._judged:
                self._judged[row] = self._set_upright(row, int(folds[at]), strange[at])
            for name, feature in (self._judged[row] or {}).items():
                stack[name][at] = feature
        return stack

    def _set_upright(self, row: int, fold: int, strange: float) -> Stack | None:
        if fold not in self._edges_without:
            others = self._edges["folds"] != fold
            self._edges_without[fold] = {name: each[others] for name, each in self._edges.items()}
        features = self.films.features
        costs = turns(features[ICON][row], features[ASPECT][row], self._edges_without[fold])
        worth = np.flatnonzero(np.isfinite(costs[1:])) + 1
        if not len(worth) or (picture := self.films.picture(row)) is None:
            return None
        tried = [self.films.features_of(turned(picture, turn)) for turn in worth.tolist()]
        self.tried[row] = [each[TOKENS] for each in tried]
        scores = self.strangeness(np.array(self.tried[row]), np.full(len(tried), fold))
        if scores.min() >= GAIN * strange:
            return None
        self.turned[row] = int(worth[scores.argmin()])
        return tried[scores.argmin()]
