"""Retrieval: where the query's box lies in each reference, by local features and then by greys."""

from typing import Annotated

import numpy as np

from features import deadline
from features.engine.methods import Range, method
from features.engine.types import WHOLE, Box, Picture, Scalar, is_drawn
from features.engine.values import Candidates, Labels, Matches, Posteriors, References
from features.parallel import cores, spread
from features.regions.alignment import align, carried, halved, warp
from features.regions.boxes import Floats, centres, cut, frame, sizes, unit
from features.regions.local import Patches, Statistics
from features.regions.selection import Selection
from features.regions.windows import best_windows, template_of

#: The sizes at which the query is sought, over its own. A whole picture may be a crop.
WHOLE_SCALES = np.array([0.36, 0.47, 0.6, 0.78, 1])
DRAWN_SCALES = np.array([0.85, 1.15, 1.7])
#: The sides at which greys are aligned.
COARSE, FINE = 16, 32
#: Edges of two different bodies seldom correlate by more than this.
CHANCE = 0.5


@method()
def match_patches(
    patches: Patches,
    aspect: Scalar,
    box: Box,
    usual: Box,
    statistics: Statistics,
    selection: Selection,
    references: References[Patches],
    aspects: References[Scalar],
    candidates: Candidates,
    *,
    pull: Annotated[float, Range(0, 100)] = 1.0,
) -> Matches:
    """In each candidate, the window whose selected features are most like the box's.

    A drawn box is pulled towards its ``usual`` place.
    """
    rows, drawn = candidates.rows, is_drawn(box)
    mean = statistics["mean"] @ selection
    template = template_of(patches @ selection - mean, box)
    wanted = (DRAWN_SCALES if drawn else WHOLE_SCALES)[:, None] * sizes(box) * frame(aspect)

    def search(part: np.ndarray) -> tuple[Floats, Floats]:
        grids = references[part].reshape(-1, len(selection)).astype(np.float32) @ selection
        shapes = wanted / frame(aspects[part])[:, None]
        pulls = np.full(len(part), pull * drawn)
        return best_windows(
            template, grids.reshape(-1, *mean.shape) - mean, shapes, centres(usual), pulls
        )

    parts = np.array_split(rows, max(cores(), len(rows) // 32))
    boxes, costs = map(np.concatenate, zip(*spread(deadline.carried(search), parts), strict=True))
    return Matches(candidates, costs.clip(0).astype(np.float32), boxes.clip(0, 1))


@method()
def match_greys(
    picture: Picture,
    aspect: Scalar,
    box: Box,
    matches: Matches,
    references: References[Picture],
    aspects: References[Scalar],
    *,
    keep: Annotated[int, Range(1, 1024)] = 32,
) -> Matches:
    """Aligns the box's greys with the ``keep`` best matches. Where their edges then correlate
    beyond chance, the match comes nearer and takes the aligned box.
    """
    best = matches.best(keep)
    size = sizes(box) * frame(aspect)
    own = size / np.sqrt(size.prod())
    coarse, fine = cut(picture, box, COARSE), cut(picture, box, FINE)
    # A small box has few pixels, and correlates with much by chance.
    trust, edges = min(1, float(sizes(box).prod()) * picture.size / FINE**2), _edges(fine)
    factors, boxes = np.ones(len(best)), matches.boxes[best]
    for n, row in enumerate(matches.candidates.rows[best]):
        reference, other = references[row], frame(aspects[row])
        start = np.array([np.sqrt(sizes(boxes[n]).prod()), 0, *(centres(boxes[n]) - 0.5) * other])
        pose = align(coarse, own, halved(reference), other, start, steps=10)[0]
        pose = align(fine, own, reference, other, pose, steps=6)[0][0]
        correlation = float(edges @ _edges(warp(reference, other, pose, own, FINE)))
        sure = trust * max(correlation - CHANCE, 0) / (1 - CHANCE)
        factors[n] = max(1 - sure**2, 0)
        if sure > 0.5:
            boxes[n] = carried(WHOLE, own, pose, other)
    return matches.improved(best, factors, boxes)


@method()
def place_posteriors(
    matches: Matches,
    whole: Posteriors,
    box: Box,
    labels: Labels,
    *,
    width: Annotated[float, Range(0.001, 10)] = 0.04,
) -> Posteriors:
    """A crop's posteriors are the votes of the references that it matches a part of.

    Those of the ``whole`` picture count for a drawn box, and as far as the matches are whole too.
    """
    rows, voting = matches.candidates.rows, labels.labelled[matches.candidates.rows]
    voting[len(matches.candidates) :] = False
    if is_drawn(box) or not voting.any():
        return whole
    values = matches.values[voting].astype(np.float64)
    weights = np.exp((values.min() - values) / width)
    weights /= weights.sum()
    covered = weights @ sizes(matches.boxes[voting]).prod(axis=1)
    share = np.interp(covered, [0.4, 0.7], [0.1, 1])
    votes = weights @ labels.votes(rows[voting])
    mixed = share * whole.probabilities + (1 - share) * votes / votes.sum()
    return Posteriors(whole.names, mixed, np.argsort(-mixed, kind="stable"))


def _edges(picture: Floats) -> Floats:
    """The differences of neighbours, by their roots so that no one strong edge decides."""
    steps = np.concatenate([np.diff(picture, axis=0).ravel(), np.diff(picture, axis=1).ravel()])
    roots = np.sign(steps) * np.sqrt(np.abs(steps))
    return unit(roots - roots.mean())
