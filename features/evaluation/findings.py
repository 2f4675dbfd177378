"""What the findings' models say of patients that they never saw, and the figures of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from features.engine.store import Images, Numbers
from features.engine.values import References, Rows
from features.errors import UserError
from features.evaluation.metrics import BINS, wilson
from features.findings.models import FindingModels, fit_models
from features.findings.readings import PRESENT, UNREAD, Box, Readings
from features.findings.statistics import Doubles, Mask

FOLDS = 5
#: With fewer patients that have or lack a finding, an AUC's variance cannot be estimated.
FEW_PATIENTS = 10
#: A place is compared with an outline on a raster of this side.
RASTER = 64
PLACE = np.dtype([("image", "i8"), ("finding", "i4"), ("box", "f4", 4), ("touches", "?")])

Polygon = Sequence[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class LeftOut:
    """A row for each image, in order of id, and a column for each finding."""

    ids: Numbers
    patients: Rows
    #: Each image's position in ``category_names``, where "" stands for no label.
    categories: Rows
    #: How many images of the collection each one stands for.
    weights: Doubles
    states: NDArray[np.int8]
    probabilities: NDArray[np.float32]
    names: NDArray[np.str_]
    category_names: NDArray[np.str_]
    #: The verdict on each model that learned from all images, which is the one that a search uses.
    reliable: Mask
    #: A PLACE for each outlined finding of an image. Its box is NaN if no place was learned.
    places: NDArray[Any]

    def only(self, ids: Numbers) -> "LeftOut":
        kept = np.isin(self.ids, ids)
        per_image = "ids", "patients", "categories", "weights", "states", "probabilities"
        places = self.places[np.isin(self.places["image"], ids)]
        return replace(self, places=places, **{key: vars(self)[key][kept] for key in per_image})

    def ranked(self, finding: int) -> Rows:
        """The rows of the images that were read for a finding, the likeliest first."""
        rows = np.flatnonzero(self.states[:, finding] != UNREAD)
        return rows[np.argsort(-self.probabilities[rows, finding], kind="stable")]

    def bins(self, finding: int) -> list[Rows]:
        """Those rows in ten parts of equal weight, the least likely first."""
        rows = self.ranked(finding)[::-1]
        weights = self.weights[rows]
        number = ((weights.cumsum() - weights / 2) * BINS / (weights.sum() or 1)).astype(int)
        return [rows[number == each] for each in range(BINS)]


def related_images(images: Images, copies: Mapping[int, Numbers]) -> Rows:
    """One number for all images that a patient or a copy links: the least of their digests.

    A patient's own number would not do, because it depends on the installation's key.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    own = [images.digests[images.ids.searchsorted([pk] * len(c))] for pk, c in copies.items()]
    links = [[images.digests, *own], [images.groups, *copies.values()]]
    nodes, ends = np.unique_inverse(np.array([np.concatenate(side) for side in links]))
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(nodes),) * 2)
    linked = connected_components(graph, directed=False)[1][ends[0, : len(images)]]
    least = np.full(len(nodes), images.digests.max())
    np.minimum.at(least, linked, images.digests)
    return np.asarray(least[linked])


def cross_validate(
    textures: References[NDArray[np.int8]],
    readings: Readings,
    patients: Rows,
    outlines: Mapping[tuple[int, str], Sequence[Polygon]],
    progress: Callable[[int, int, str], object],
) -> LeftOut:
    """Scores each fold of patients by models, calibrations and places learned from the others.

    ``outlines`` holds the polygons of ``readings.outlines``, by image id and finding.
    """
    patients = np.unique_inverse(patients).inverse_indices
    if patients.max(initial=0) + 1 < FOLDS:
        raise UserError(f"Findings are evaluated on at least {FOLDS} patients.")
    ids, folds = readings.images.ids, patients % FOLDS

    def fitted(rows: Rows) -> FindingModels:
        taught = readings.take(rows).sample()
        return fit_models(textures[ids.searchsorted(taught.images.ids)], taught)

    probabilities, places = np.empty(readings.states.shape, np.float32), []
    for fold in range(FOLDS):
        progress(fold, FOLDS + 1, "Learning without a fifth of the patients")
        models, rows = fitted(np.flatnonzero(folds != fold)), np.flatnonzero(folds == fold)
        scores = models.scores(textures[rows])
        probabilities[rows] = models.probabilities(scores, readings.categories[rows])
        for image, finding, _ in readings.take(rows).outlines:
            if (film := readings.films.get(image)) is not None:
                box = models.boxes(film)[finding]
                drawn = outlines.get((image, readings.names[finding]), ())
                places.append((image, finding, box or np.nan, bool(box and touches(box, drawn))))
    progress(FOLDS, FOLDS + 1, "Learning from all patients")
    summaries = fitted(np.arange(len(ids))).summaries
    return LeftOut(
        ids,
        patients,
        readings.categories % (len(readings.category_names) + 1),
        readings.weights,
        readings.states,
        probabilities,
        np.array(readings.names),
        np.array([*readings.category_names, ""]),
        np.array([summaries[name].reliable for name in readings.names]),
        np.array(places, PLACE),
    )


def touches(box: Box, outlines: Sequence[Polygon]) -> bool:
    """Whether a box overlaps the area of one of the outlines."""
    left, top, right, bottom = box
    mask, scale = Image.new("1", (RASTER, RASTER)), RASTER / np.array([right - left, bottom - top])
    for outline in filter(None, outlines):
        corners = np.floor((np.array([*outline, outline[0]]) - [left, top]) * scale)
        ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), fill=1, outline=1)
    return mask.getbbox() is not None


def summary(left_out: LeftOut) -> dict[str, Any]:
    """Rates are fractions. A figure that the images do not define is None."""
    read = (left_out.states != UNREAD).any(axis=1)
    occurring = np.flatnonzero((left_out.states == PRESENT).any(axis=0))
    return {
        "images": int(read.sum()),
        "patients": len(np.unique(left_out.patients[read])),
        "sampled": bool((left_out.weights > 1).any()),
        "findings": [_figures(left_out, finding) for finding in occurring.tolist()],
    }


def _figures(left_out: LeftOut, finding: int) -> dict[str, Any]:
    chances, weights = left_out.probabilities[:, finding], left_out.weights
    present, read = left_out.states[:, finding] == PRESENT, left_out.ranked(finding)

    def ranking(rows: Rows, strata: Rows) -> dict[str, Any]:
        value, interval = auc(
            chances[rows], present[rows], strata[rows], left_out.patients[rows], weights[rows]
        )
        counts = {"present": int(present[rows].sum()), "absent": int((~present[rows]).sum())}
        return counts | {"auc": value, "auc_interval": interval}

    def mean(values: NDArray[Any], rows: Rows) -> float:
        return float(np.average(values[rows], weights=weights[rows]))

    categories = left_out.categories
    overall, within = ranking(read, np.zeros_like(categories)), ranking(read, categories)
    both, bins = overall["auc"] is not None, left_out.bins(finding)
    calibration = [
        {"bin": at, "images": len(rows), "said": mean(chances, rows), "found": mean(present, rows)}
        for at, rows in enumerate(bins)
        if len(rows) and both
    ]
    gaps = [abs(weights[rows] @ (chances[rows] - present[rows])) for rows in bins]
    touched = left_out.places["touches"][left_out.places["finding"] == finding]
    precision = average_precision(chances[read], present[read], weights[read]) if both else None
    return {
        "finding": str(left_out.names[finding]),
        **overall,
        "auc_within": within["auc"],
        "auc_within_interval": within["auc_interval"],
        "rate": mean(present, read) if both else None,
        "average_precision": precision,
        "calibration_error": float(sum(gaps) / weights[read].sum()) if both else None,
        "calibration": calibration,
        "reliable": bool(left_out.reliable[finding]),
        "outlined": len(touched),
        "place_rate": float(touched.mean()) if len(touched) else None,
        "place_interval": wilson(touched.sum(), len(touched)) if len(touched) else None,
        "categories": [
            {"category": str(left_out.category_names[category])}
            | ranking(read[categories[read] == category], categories)
            for category in np.unique(categories[present])
        ],
    }


def auc(
    scores: NDArray[Any], present: Mask, strata: Rows, patients: Rows, weights: Doubles
) -> tuple[float | None, list[float] | None]:
    """How often an image with a finding outranks one of its stratum without it, and the interval.

    The variance sums each patient's influence before it is squared (Obuchowski 1997). The interval
    is Wilson's for a rate with that variance, so it stays sound near 1.
    """
    won, pairs = np.zeros(len(scores)), np.zeros(len(scores))
    for stratum in np.unique(strata[present]):
        own = np.flatnonzero(strata == stratum)
        position, has = np.unique_inverse(scores[own]).inverse_indices, present[own]
        found, absent = (np.bincount(position, weights[own] * side) for side in (has, ~has))
        lower, higher = absent.cumsum() - absent / 2, found.sum() - found.cumsum() + found / 2
        won[own] = weights[own] * np.where(has, lower[position], higher[position])
        pairs[own] = weights[own] * np.where(has, absent.sum(), found.sum())
    if not (total := pairs[present].sum()):
        return None, None
    value = min(float(won[present].sum() / total), 1.0)
    # An AUC varies no more than a rate among the smaller side's patients does.
    size: float = min(len(np.unique(patients[(pairs > 0) & side])) for side in (present, ~present))
    variance = np.square(np.bincount(patients, won - value * pairs) / total).sum()
    if size >= FEW_PATIENTS and variance > 1e-12:
        size = float(value * (1 - value) / variance * (size - 1) / size)
    return value, wilson(value * size, size)


def average_precision(scores: NDArray[Any], present: Mask, weights: Doubles) -> float:
    """The mean, over the images with a finding, of its share among those that score as high."""
    position = np.unique_inverse(-scores).inverse_indices
    found, seen = np.bincount(position, weights * present), np.bincount(position, weights)
    return float(found @ (found.cumsum() / seen.cumsum()) / found.sum())
