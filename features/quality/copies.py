"""Finds the films that are copies of another, also where they were turned, inverted or mirrored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from features.descriptors.gradients import sobel
from features.descriptors.orientation import upright_edges
from features.engine.types import Fit
from features.engine.values import References, Rows, Sample
from features.groups.duplicates import duplicates
from features.groups.space import Space
from features.quality.films import Films, Progress, Stack, Suspicion, SuspicionKind
from features.quality.network import ASPECT, ICON, TOKENS


def fit_upright(films: Films, rows: Rows) -> Fit:
    return upright_edges(Sample(films.features[ICON][rows]), Sample(films.features[ASPECT][rows]))


@dataclass(frozen=True, eq=False)
class Upright:
    films: Films
    fit: Fit
    _turned: dict[int, dict[str, NDArray[Any]]] = field(default_factory=dict)

    def stack(self, rows: Rows) -> Stack:
        return self.films.stack(rows)


def find_copies(
    upright: Upright, wanted: Rows, known: Sequence[Suspicion], progress: Progress
) -> list[Suspicion]:
    films = upright.films
    if len(films) < 2:
        return []
    icons = films.features[ICON]
    gradients = References.of([sobel(icons[row]) for row in range(len(films))])
    space = Space.of(films.features[TOKENS] if films.encoded else icons)
    found = []
    for rows in duplicates(space, gradients, films.thumbnail, progress):
        first, *rest = sorted(
            rows.tolist(), key=lambda r: -films.pixels[r] if len(films.pixels) else 0
        )
        found += [Suspicion(r, SuspicionKind.DUPLICATE, 1.0, first) for r in rest if r in wanted]
    return found
