"""A category-specific local feature: the ribs of a chest."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.codes import Level, class_at
from features.codes.regions import region_of_words
from features.engine.methods import Range, method
from features.engine.types import MAPS, Box, FeatureType, Picture
from features.engine.values import Matches, Posteriors, References
from features.regions.boxes import cut, unit

Ridges = Annotated[NDArray[np.float32], FeatureType("ridges", "One map of ridges, or none.", MAPS)]

#: The side at which the ridges of two boxes are compared, and the matches that are compared.
SIDE, COMPARED = 6, 32


@method()
def rib_ridges(
    picture: Picture, posteriors: Posteriors, *, likely: Annotated[float, Range(0, 1)] = 0.5
) -> Ridges:
    """Bright ridges that run across, as ribs do. No map at all unless a chest is ``likely``."""
    chest = sum(p for name, p in posteriors.ranked() if p > 1e-3 and _is_chest(name))
    return ridges(picture[None]) if chest >= likely else np.empty((0, *picture.shape), np.float32)


@method()
def compare_ribs(
    matches: Matches,
    ribs: Ridges,
    box: Box,
    references: References[Picture],
    *,
    weight: Annotated[float, Range(0, 1)] = 0.1,
) -> Matches:
    """In a chest, brings the best matches nearer as far as their ribs lie as in the query's box."""
    if not len(ribs):
        return matches
    best = matches.best(COMPARED)
    maps = [ribs[0], *ridges(references[matches.candidates.rows[best]])]
    cuts = [cut(m, b, SIDE).ravel() for m, b in zip(maps, [box, *matches.boxes[best]], strict=True)]
    patterns = unit(np.array(cuts) - np.mean(cuts, axis=1, keepdims=True))
    return matches.improved(best, 1 - weight * (patterns[1:] @ patterns[0]).clip(0))


def ridges(pictures: NDArray[Any]) -> NDArray[np.float32]:
    """How much brighter a stretch of a row is than both the one two rows above and the one below.

    An edge, such as the diaphragm's, is brighter than only one of them.
    """
    grey = np.pad(pictures.astype(np.float32), [(0, 0), (2, 2), (1, 1)], "edge")
    smooth = grey[:, :, :-2] + grey[:, :, 1:-1] + grey[:, :, 2:]
    height = smooth[:, 2:-2] - np.maximum(smooth[:, :-4], smooth[:, 4:])
    return np.asarray(np.sqrt(height.clip(0)))


def _is_chest(name: str) -> bool:
    return "chest" in (class_at(name, Level.REGION), region_of_words(name))
