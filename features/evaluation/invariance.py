"""How each distance answers to a shifted picture (Dahmen et al. 2000, figures 6 to 9)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.distances.distortion import distortion
from features.distances.euclidean import euclidean
from features.distances.tangent import tangent
from features.engine.types import Picture
from features.engine.values import Candidates, Distances, Labels, References

SHIFTS = range(-5, 6)
#: The curves are means over this many icons.
PROBES = 50
MEASURES: dict[str, Callable[..., Distances]] = {
    "Euclidean distance": euclidean,
    "Tangent distance": tangent,
    "Distortion model, r = 1": partial(distortion, radius=1.0),
    "Distortion model, r = 2": partial(distortion, radius=2.0),
}


def shifted(icon: Picture, columns: int) -> Picture:
    """Moved to the right, with the edge's column repeated in the gap."""
    return icon.take(np.arange(icon.shape[1]) - columns, axis=1, mode="clip")


def shift_curves(icons: NDArray[Any], labels: Labels) -> dict[str, dict[str, list[float]]]:
    """For each measure and shift: the distance to the icon's ``own`` original, and to the nearest
    icon of a ``competing`` class. An icon without a competitor is passed over.
    """
    references, rivals = References.of(icons), {}
    for row in np.flatnonzero(labels.labelled)[:PROBES].tolist():
        own = labels.classes[row]
        alike = np.isin(labels.classes, own[own >= 0]).any(axis=1)
        if len(others := np.flatnonzero(labels.labelled & ~alike)):
            rivals[row] = Candidates(others)

    def pair(measure: Callable[..., Distances], row: int, shift: int) -> list[float]:
        query, sets = shifted(icons[row], shift), (Candidates(np.array([row])), rivals[row])
        return [float(measure(query, references, each).values.min()) for each in sets]

    curves = {}
    for name, measure in MEASURES.items() if rivals else ():
        means = np.mean([[pair(measure, row, shift) for shift in SHIFTS] for row in rivals], axis=0)
        curves[name] = {"own": means[:, 0].tolist(), "competing": means[:, 1].tolist()}
    return curves
