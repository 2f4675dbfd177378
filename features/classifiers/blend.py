"""Calibrated posteriors from two witnesses: each class's votes, and its nearest reference.

The votes are right more often, but favour large classes; a rare class lives on one close match.
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from features.classifiers.kernel_density import OUTLIERS, Floats
from features.classifiers.neighbours import class_distances
from features.classifiers.ridge import Votes
from features.engine.methods import method
from features.engine.types import FIT, FeatureType, Fit
from features.engine.values import Distances, Labels, Posteriors, Sample

Blend = Annotated[Fit, FeatureType("blend", "The weights of the votes and the distances.", FIT)]

#: Votes much below this are the regression's noise.
NOISE = 0.2
#: The weights that a collection has until its labels speak for others.
USUAL = np.array([3.0, 8.0])
#: The precision of the prior on a weight's logarithm.
PRIOR = 4.0


@method()
def blend_weights(votes: Sample[Votes], distances: Sample[Distances], labels: Labels) -> Blend:
    """Fit the weights that make the sample's labels most likely, then calibrate them.

    Their common factor is set so that the first class is right as often as its posterior says. That
    also counts the images whose class no other patient has, which the likelihood must pass over.
    """
    probes = np.flatnonzero(labels.labelled[: len(distances)])
    if not len(probes):
        return {"weights": USUAL}
    evidence = np.array([_evidence(votes[row], distances[row], labels) for row in probes])
    truth = labels.votes(probes) > 0
    present = np.isfinite([class_distances(distances[row], labels) for row in probes])
    winnable = (truth & present).any(axis=1)

    def of_truth(weights: Floats) -> Floats:
        return np.asarray((_softmax(evidence @ weights) * truth).sum(axis=1)[winnable])

    weights = _most_probable(of_truth, USUAL)
    scores = evidence @ weights
    right = truth[np.arange(len(probes)), scores.argmax(axis=1)]

    def of_outcome(factor: Floats) -> Floats:
        confidence = _softmax(scores * factor).max(axis=1)
        return np.where(right, confidence, 1 - confidence)

    return {"weights": weights * _most_probable(of_outcome, np.ones(1))}


@method()
def blend(votes: Votes, distances: Distances, labels: Labels, weights: Blend) -> Posteriors:
    """p(c | x) is proportional to (votes_c + 0.2) ^ a * exp(-b d_c).

    d_c is the distance to the class's nearest reference, over the mean distance to all.
    """
    scores = _evidence(votes, distances, labels) @ weights["weights"]
    return Posteriors(labels.names, _softmax(scores), np.argsort(-scores, kind="stable"))


def _evidence(votes: Votes, distances: Distances, labels: Labels) -> Floats:
    """Classes x 2. A class with no candidate is as far away as the farthest one, or an anchor."""
    nearest = np.minimum(class_distances(distances, labels), distances.values.max(initial=0))
    closeness = -nearest / (distances.mean() or 1)
    return np.stack([np.log(np.maximum(votes, 0) + NOISE), closeness], axis=1)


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
