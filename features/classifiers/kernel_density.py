"""The kernel-density classifier: equations 9 to 13 of the first paper."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from features.engine.methods import When, method
from features.engine.types import FIT, Array, FeatureType, Fit
from features.engine.values import Distances, Labels, Posteriors, Sample

Widths = Annotated[Fit, FeatureType("widths", "The kernel width, pooled and per class.", FIT)]
Floats = NDArray[np.float64]

#: A class's variance counts as if it had this many more images with the pooled variance.
SHRINKAGE = 10
#: The width is fitted on this many neighbours of each probe; farther ones add next to nothing.
NEIGHBOURS = 64
#: The share of probability that the fit sets aside for labels that no neighbour has.
OUTLIERS = 1e-3


@method()
def kernel_width(
    distances: Sample[Distances],
    labels: Labels,
    features: Annotated[Sample[Array] | None, When("variance", "class")] = None,
    *,
    variance: Literal["local", "pooled", "class"] = "local",
) -> Widths:
    """Fit the kernel width, sigma^2 gamma, that makes the sample's own labels most likely.

    ``class`` is the first paper's rule: sigma^2 is the variance of each class's features.
    ``pooled`` has one width for all classes. ``local`` has one too, in units of the query's nearest
    distance, so that it widens where references are sparse.
    """
    ratios = np.ones(len(labels.names)) if features is None else _variance_ratios(features, labels)
    near, classes, weights, right = _neighbourhoods(distances, labels)
    if variance == "local" and len(near):
        near = near / _unit(near[:, :1])
    scaled = near[..., None] / np.append(ratios, 1)[classes]
    known = scaled[weights > 0]
    if right.any() and (weights > 0)[~right].any():
        width = _most_likely(scaled, weights, right, float(known.mean()) or 1.0)
    else:
        typical = np.mean([probe.mean() for probe in distances] or [0])
        width = 0.1 if variance == "local" else 0.05 * float(typical) or 1.0
    return {
        "width": np.array([width]),
        "local": np.array([variance == "local"]),
        "classes": np.array(labels.names, str),
        "ratios": ratios,
    }


@method()
def kernel_density(distances: Distances, labels: Labels, widths: Widths) -> Posteriors:
    """p(c | x) is proportional to the sum of exp(-d / (sigma_c^2 gamma)) over c's images."""
    rows = distances.candidates.ranked
    voter, column = np.nonzero(labels.weights[rows])
    classes, weights = labels.classes[rows[voter], column], labels.weights[rows[voter], column]
    count = len(labels.names)
    if not len(voter):
        return Posteriors(labels.names, np.full(count, 1 / max(count, 1)), np.arange(count))
    values = distances.values[voter].astype(np.float64)
    width = widths["width"][0] * (_unit(values.min()) if widths["local"][0] else 1)
    ratios = dict(zip(widths["classes"].tolist(), widths["ratios"].tolist(), strict=True))
    exponents = (
        -values / (width * np.array([ratios.get(name, 1) for name in labels.names]))[classes]
    )
    # Each class is summed relative to its own largest term, so that none underflows to a tie.
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, classes, exponents)
    sums = np.bincount(classes, weights * np.exp(exponents - peaks[classes]), count)
    logarithms = peaks + np.log(np.maximum(sums, 1e-300))
    densities = np.exp(logarithms - logarithms.max())
    ranking = np.argsort(-logarithms, kind="stable")
    return Posteriors(labels.names, densities / densities.sum(), ranking)


def _unit(nearest: Any) -> Any:
    return np.maximum(nearest, 1e-12)


def _variance_ratios(features: Sample[Array], labels: Labels) -> Floats:
    """Each class's variance over the pooled one, shrunk towards 1."""
    scatter, freedom = np.zeros((2, len(labels.names)))
    for number in range(len(labels.names)):
        rows = np.flatnonzero((labels.classes == number).any(axis=1))
        if len(rows) > 1:
            members = np.array([features[row] for row in rows], np.float32)
            scatter[number] = members.var(axis=0).sum() * len(rows)
            freedom[number] = len(rows) - 1
    if not scatter.any():
        return np.ones(len(labels.names))
    pooled = scatter.sum() / freedom.sum()
    return np.asarray((scatter / pooled + SHRINKAGE) / (freedom + SHRINKAGE))


def _neighbourhoods(
    distances: Sample[Distances], labels: Labels
) -> tuple[Floats, NDArray[np.int32], Floats, NDArray[np.bool_]]:
    """For each labelled probe: its nearest voters' distances, classes, votes and right votes."""
    found = {
        probe: distances[probe].among(labels.labelled).nearest(NEIGHBOURS)
        for probe in np.flatnonzero(labels.labelled[: len(distances)]).tolist()
    }
    found = {probe: pair for probe, pair in found.items() if len(pair[0])}
    rows, near = np.zeros((len(found), NEIGHBOURS), int), np.zeros((len(found), NEIGHBOURS))
    present = np.zeros(rows.shape, bool)
    for line, (voters, values) in enumerate(found.values()):
        rows[line, : len(voters)], near[line] = voters, values[-1]
        near[line, : len(voters)], present[line, : len(voters)] = values, True
    classes, weights = labels.classes[rows], labels.weights[rows] * present[..., None]
    truths = labels.classes[list(found)][:, None, None, :]
    right = (classes[..., None] == truths).any(axis=-1) & (weights > 0)
    return near, classes, weights.astype(np.float64), right


def _most_likely(scaled: Floats, weights: Floats, right: NDArray[np.bool_], unit: float) -> float:
    """The width with the highest leave-one-out likelihood, on a coarse grid and then a fine one."""
    voting = weights > 0
    excess = scaled - np.where(voting, scaled, np.inf).min(axis=(1, 2), keepdims=True)
    excess = np.where(voting, excess, 0).astype(np.float32)
    both = np.stack([weights * right, weights], axis=-1).reshape(len(scaled), -1, 2)

    def likelihood(width: float) -> float:
        kernels = np.exp(excess / np.float32(-width)).reshape(len(scaled), 1, -1)
        good, total = (kernels @ both)[:, 0].T
        return float(np.log(good / total + OUTLIERS).sum())

    # Widest first: where every probe is right at any narrow width, the tie goes to the wider one.
    coarse = max(unit * 2.0 ** np.arange(0, -8, -1), key=likelihood)
    return float(max(coarse * 2.0 ** np.linspace(0.6, -0.6, 7), key=likelihood))
