"""Feature selection: linear discriminant analysis for the query's category and box."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.projections import SHRINKAGE
from features.engine.methods import Range, method
from features.engine.types import ARRAY, FIT, WHOLE, Box, FeatureType, Fit
from features.engine.values import Labels, Posteriors, Sample
from features.regions.boxes import Floats, pool
from features.regions.local import Patches, Statistics

Scatter = Annotated[
    Fit, FeatureType("scatter", "The mean patches of each class, and the spread around them.", FIT)
]
Selection = Annotated[
    NDArray[np.float32], FeatureType("selection", "Weights, channels x discriminants.", ARRAY)
]

#: The classes of the analysis are the cells of this many by this many, in each category.
PLACES = 6
DISCRIMINANTS = 48
#: A category's mean counts as if this many images at the overall mean were in it too.
CAUTION = 2
#: A discriminant weighs (its ratio of variances + FLOOR) ^ POWER.
POWER, FLOOR = 0.25, 0.05


@method()
def place_scatter(patches: Sample[Patches], statistics: Statistics, labels: Labels) -> Scatter:
    """How local features vary between places of the categories, and from patient to patient."""
    cells = np.array([pool(patch - statistics["mean"], WHOLE, PLACES) for patch in patches])
    votes = labels.votes(np.arange(len(cells)))
    sums = votes.T @ cells.reshape(len(cells), -1)
    means = (sums / (votes.sum(axis=0)[:, None] + CAUTION)).reshape(-1, *cells.shape[1:])
    expected = np.tensordot(votes, means, 1)
    return {
        "names": np.array(labels.names, str),
        "means": means,
        "between": _scatter(expected),
        "within": _scatter(cells - expected),
    }


@method()
def select_features(
    patches: Patches,
    box: Box,
    posteriors: Posteriors,
    statistics: Statistics,
    scatter: Scatter,
    *,
    category_weight: Annotated[float, Range(0, 100)] = 1.0,
    query_weight: Annotated[float, Range(0, 100)] = 0.3,
) -> Selection:
    """Fisher's discriminants for three tasks at once: to tell all places of all categories apart,
    those of the query's likely categories, and the query's box from the rest of its picture.

    What differs between patients at one place is played down.
    """
    shares = dict(posteriors.ranked())
    likely = np.tensordot(
        [shares.get(n, 0) for n in scatter["names"].tolist()], scatter["means"], 1
    )
    centred = patches - statistics["mean"]
    marked = pool(centred, box, 1) - pool(centred, WHOLE, 1)
    between = (
        scatter["between"] + category_weight * _scatter(likely) + query_weight * _scatter(marked)
    )
    within = scatter["within"]
    within = within + (SHRINKAGE * within.diagonal().mean() or 1) * np.eye(len(within))
    white = np.linalg.inv(np.linalg.cholesky(within))
    ratios, axes = np.linalg.eigh(white @ between @ white.T)
    weighted = (white.T @ axes * (ratios.clip(0) + FLOOR) ** POWER)[:, ::-1][:, :DISCRIMINANTS]
    return np.ascontiguousarray(weighted, np.float32)


def _scatter(vectors: NDArray[Any]) -> Floats:
    rows = vectors.reshape(-1, vectors.shape[-1])
    return np.asarray(rows.T @ rows / len(rows), np.float64)
