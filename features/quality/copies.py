"""Lists the films that are altered copies of another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.gradients import sobel
from features.engine.values import References, Rows
from features.groups.duplicates import matches, pairs_of, sets_of
from features.groups.space import Space, best_of, unit
from features.quality.films import Films, Progress, Suspicion, SuspicionKind
from features.quality.network import ICON, TOKENS
from features.quality.upright import Upright

#: A film is compared with this many neighbours if it is turned or mirrored, if no more films than
#: this are checked, or if a whole collection of up to SMALL is.
FARTHER, SMALL = 16, 8192
#: Any other is compared with this many among up to SMALL films, and with that many among more.
#: Among nih's films, 99 in 100 altered copies have their original as the nearest.
NEAREST, NEAR = 2, 4
#: Up to this many comparisons, neighbours are found without reducing the features first.
FEW = 4_000_000


def find_copies(
    upright: Upright, wanted: Rows, known: list[Suspicion], progress: Progress
) -> list[Suspicion]:
    """``known`` tells which films are mirrored."""
    films = upright.films
    if len(films) < 2 or not len(wanted):
        return []
    asked = set(wanted.tolist())
    mirrored = asked & {each.row for each in known if each.kind is SuspicionKind.MIRRORED}
    # The encoder tells a film from its turned copy, so such a film also searches as it should lie.
    variants = [(row, tokens) for row, tried in upright.tried.items() for tokens in tried]
    for row in sorted(mirrored) if len(films) > FARTHER else []:
        if mirror := upright.mirrored(row, films.thumbnail(row)):
            variants.append((row, mirror[TOKENS]))
    stored = films.features[TOKENS if films.encoded else ICON]
    features = [_thinned(stored[row]) for row in range(len(films))]
    rows = np.array([*range(len(films)), *(row for row, _ in variants)])
    features += [_thinned(tokens) for _, tokens in variants]
    asking = np.flatnonzero(np.isin(rows, wanted))
    near = rows[_neighbours(np.array(features), asking)]
    if len(asking) > FARTHER and not len(wanted) == len(films) <= SMALL:
        plain = ~np.isin(rows[asking], rows[len(films) :])
        near[plain, (NEAREST if len(films) <= SMALL else NEAR) + 1 :] = rows[asking[plain], None]
    pairs = pairs_of(rows[asking], near)
    used, slots = np.unique(pairs), np.zeros(len(films), np.intp)
    slots[used] = np.arange(len(used))
    gradients: References[Any] = References(
        np.array([sobel(films.features[ICON][row]) for row in used]), slots
    )
    found = matches(pairs, gradients, films.thumbnail, progress)
    scores = {row: score for *pair, score in sorted(found, key=lambda m: m[2]) for row in pair}
    altered, listed = {*mirrored, *upright.turned}, []

    def rank(row: int) -> tuple[bool, bool, int, int]:
        """Of a set the first is kept. A film that was not asked about was there before."""
        return row in asked, row in altered, -films.pixels[row] if len(films.pixels) else 0, row

    for own in sets_of(found):
        first, *rest = sorted(own, key=rank)
        kind = SuspicionKind.DUPLICATE
        listed += [Suspicion(row, kind, scores[row], first) for row in rest if row in asked]
    return listed


def _thinned(feature: NDArray[Any]) -> NDArray[Any]:
    """Every third value. That finds a copy as well, with a third of the memory."""
    return feature.ravel()[::3].copy()


def _neighbours(features: NDArray[Any], asking: Rows) -> Rows:
    if len(asking) * len(features) > FEW:
        return Space.of(References.of(features)).neighbours[asking, : FARTHER + 1]
    return _nearest(features, asking, FARTHER + 1)


def most_alike(films: Films, rows: Rows, count: int) -> Rows:
    """For each of these films, the ``count`` nearest by their tokens."""
    features = np.array([_thinned(films.features[TOKENS][row]) for row in range(len(films))])
    return _nearest(features, rows, count)


def _nearest(features: NDArray[Any], asking: Rows, count: int) -> Rows:
    vectors = features.astype(np.float32)
    vectors = unit(vectors - vectors.mean(axis=0))
    return best_of(vectors[asking], vectors, min(count, len(vectors)))
