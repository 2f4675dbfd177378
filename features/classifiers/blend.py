"""Calibrated posteriors from each class's votes, its nearest reference, and its code's axes.

The votes are right more often, but favour large classes; a rare class lives on one close match,
and on the votes of the classes that share its direction or anatomy.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from features.classifiers.doubt import Support
from features.classifiers.kernel_density import OUTLIERS, Floats
from features.classifiers.neighbours import class_distances
from features.classifiers.ridge import Votes
from features.codes.syntax import AXES, parse_code
from features.engine.methods import method
from features.engine.types import FIT, FeatureType, Fit
from features.engine.values import Distances, Labels, Posteriors, Sample

Blend = Annotated[Fit, FeatureType("blend", "The weights of the votes and the distances.", FIT)]

#: Votes much below this are the regression's noise.
NOISE = 0.2
#: The weights that a collection has until its labels speak for others.
USUAL = np.array([3.0, 8.0, 3.0, 3.0])
#: The precision of the prior on a weight's logarithm.
PRIOR = 4.0


@method(version=2)
def blend_weights(
    votes: Sample[Votes],
    distances: Sample[Distances],
    labels: Labels,
    support: Sample[Support] | None = None,
) -> Blend:
    """Fit the weights that make the sample's labels most likely, then calibrate them.

    Their common factor is set so that the first class is right as often as its posterior says. That
    also counts the images whose class no other patient has, which the likelihood must pass over.
    """
    probes = np.flatnonzero(labels.labelled[: len(distances)])
    usual = USUAL[:3] if support is None else USUAL
    if not len(probes):
        return {"weights": usual}
    given = support or [None] * len(votes)
    evidence = np.array([_evidence(votes[at], distances[at], labels, given[at]) for at in probes])
    truth = labels.votes(probes) > 0
    present = np.isfinite([class_distances(distances[row], labels) for row in probes])
    winnable = (truth & present).any(axis=1)

    def of_truth(weights: Floats) -> Floats:
        return np.asarray((_softmax(evidence @ weights) * truth).sum(axis=1)[winnable])

    weights = _most_probable(of_truth, usual)
    scores = evidence @ weights
    right = truth[np.arange(len(probes)), scores.argmax(axis=1)]

    def of_outcome(factor: Floats) -> Floats:
        confidence = _softmax(scores * factor).max(axis=1)
        return np.where(right, confidence, 1 - confidence)

    return {"weights": weights * _most_probable(of_outcome, np.ones(1))}


@method(version=2)
def blend(
    votes: Votes,
    distances: Distances,
    labels: Labels,
    weights: Blend,
    support: Support | None = None,
) -> Posteriors:
    """p(c | x) goes with (votes_c + 0.2) ^ a * exp(-b d_c) * s_c ^ g * (support_c + 0.2) ^ h.

    d_c is the distance to the class's nearest reference, over the mean distance to all. Where
    classes are IRMA codes, s_c is the geometric mean over the four axes of 0.2 plus the votes of
    all classes that agree with c on that axis. The support counts only if the fit had it too.
    """
    evidence, fitted = _evidence(votes, distances, labels, support), weights["weights"]
    scores = evidence[:, : len(fitted)] @ fitted[: evidence.shape[1]]
    return Posteriors(labels.names, _softmax(scores), np.argsort(-scores, kind="stable"))


def _evidence(
    votes: Votes, distances: Distances, labels: Labels, support: Support | None
) -> Floats:
    """A row for each class. One with no candidate is as far as the farthest one, or an anchor."""
    nearest = np.minimum(class_distances(distances, labels), distances.values.max(initial=0))
    closeness = -nearest / (distances.mean() or 1)
    columns = [_logarithm(votes), closeness, _along_axes(votes, labels.names)]
    return np.stack(columns if support is None else [*columns, _logarithm(support)], axis=1)


def _logarithm(votes: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(votes, 0) + NOISE))


def _along_axes(votes: Votes, names: tuple[str, ...]) -> Floats:
    groups = _axis_groups(names)
    if groups is None:
        return np.zeros(len(names))
    shared = np.bincount(groups.ravel(), np.repeat(votes, len(AXES))).astype(np.float64)
    return np.asarray(_logarithm(shared)[groups].mean(axis=1))


@lru_cache(maxsize=16)
def _axis_groups(names: tuple[str, ...]) -> NDArray[np.intp] | None:
    """Classes x axes: a number for each value of each axis, or None if no class is a code.

    Among codes, a label that is none shares no value.
    """
    codes = [parse_code(name) for name in names]
    if not any(codes):
        return None
    numbers: dict[tuple[int, str | int], int] = {}
    groups = np.empty((len(names), len(AXES)), np.intp)
    for row, code in enumerate(codes):
        for axis in range(len(AXES)):
            value = code.split("-")[axis] if code else row
            groups[row, axis] = numbers.setdefault((axis, value), len(numbers))
    return groups


def _softmax(scores: Floats) -> Floats:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _most_probable(likelihoods: Callable[[Floats], Floats], usual: Floats) -> NDArray[np.float64]:
    """The positive parameters with the highest posterior, under a log-normal prior at ``usual``."""
    from scipy.optimize import minimize

    def cost(steps: Floats) -> float:
        fit = np.log(likelihoods(usual * np.exp(steps)) + OUTLIERS).sum()
        return float(PRIOR / 2 * np.square(steps).sum() - fit)

    found = minimize(cost, np.zeros(len(usual)), bounds=[(-4, 4)] * len(usual), tol=1e-6)
    return np.asarray(usual * np.exp(found.x))
