"""Turns left-out scores into likelihoods, and judges whether they beat the category."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.values import Rows

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

#: The penalties that keep the three factors of a calibration finite.
PENALTIES = np.array([0.01, 1, 0.01])
#: This is added to a finding's sum of squares, so that a few cases give only small slopes.
STEADYING = 5


def category_rates(present: Mask, categories: Rows, weights: Doubles, count: int) -> Doubles:
    """Each category's rate, with two more images at the overall rate to steady a small one."""
    overall = (weights @ present + 0.5) / (weights.sum() + 1)
    found = np.bincount(categories, weights * present, count)
    return np.asarray((found + 2 * overall) / (np.bincount(categories, weights, count) + 2))


def slopes(present: Mask, categories: Rows, weights: Doubles) -> Doubles:
    """How much likelier each row's finding is with each column's than without, within categories.

    ``present`` and ``weights`` are images x findings. An unread image has the weight 0.
    """
    surprises = np.zeros(present.shape)
    for category in np.unique(categories):
        own = categories == category
        rates = (weights[own] * present[own]).sum(axis=0) / weights[own].sum(axis=0).clip(1e-9)
        surprises[own] = (present[own] - rates) * np.sqrt(weights[own])
    products = surprises.T @ surprises
    return np.asarray(products / (products.diagonal() + STEADYING))


def odds_terms(scores: NDArray[Any], rates: Doubles) -> Doubles:
    """What a finding's log odds are linear in: the score, the category's log odds, and 1."""
    return np.stack(np.broadcast_arrays(scores, np.log(rates / (1 - rates)), 1.0), axis=-1)


def logistic(odds: Doubles) -> Doubles:
    return np.asarray(0.5 + np.tanh(odds / 2) / 2)


def calibration(terms: Doubles, present: Mask, weights: Doubles) -> Doubles:
    """The terms' factors, by logistic regression. A higher score never lowers the likelihood."""
    from scipy.optimize import minimize

    def loss(factors: Doubles) -> tuple[float, Doubles]:
        odds = terms @ factors
        value = weights @ (np.logaddexp(0, odds) - present * odds) + PENALTIES @ factors**2 / 2
        return float(value), (weights * (logistic(odds) - present)) @ terms + PENALTIES * factors

    bounds = [(0, None), (0, None), (None, None)]
    return np.asarray(minimize(loss, np.zeros(3), jac=True, method="L-BFGS-B", bounds=bounds).x)


def _midranks(scores: NDArray[Any], weights: Doubles) -> Doubles:
    """For each score, the weight of the lower ones and half that of the equal ones."""
    position = np.unique_inverse(scores).inverse_indices
    equal = np.bincount(position, weights)
    return np.asarray((equal.cumsum() - equal / 2)[position])


def auc_within(scores: NDArray[Any], present: Mask, categories: Rows, weights: Doubles) -> float:
    """How often an image with the finding outranks one of its category without it, or NaN."""
    won = pairs = 0.0
    for category in np.unique(categories[present]):
        own = categories == category
        found, absent = weights[own] * present[own], weights[own] * ~present[own]
        won += found @ _midranks(scores[own], absent)
        pairs += found.sum() * absent.sum()
    return won / pairs if pairs else np.nan


def evidence(scores: NDArray[Any], present: Mask, categories: Rows, patients: Rows) -> float:
    """Wilcoxon's rank sum within categories, in standard errors."""
    ranks, surprises = np.zeros(len(scores)), np.zeros(len(scores))
    for category in np.unique(categories[present]):
        own = np.flatnonzero(categories == category)
        ranks[own] = _midranks(scores[own], np.ones(len(own))) / len(own) - 0.5
        surprises[own] = present[own] - present[own].mean()

    def within_patients(values: Doubles) -> float:
        """The sum of the products of two different images of one patient."""
        return float(np.square(np.bincount(patients, values)).sum() - values @ values)

    # A patient's images have similar ranks and findings, so they count for less than their number.
    pairs = within_patients(np.isin(categories, categories[present]).astype(np.float64))
    alike = np.clip(12 * within_patients(ranks) / (pairs or 1), 0, 1)
    variance = (surprises @ surprises + alike * max(within_patients(surprises), 0)) / 12
    return float(ranks @ surprises / np.sqrt(variance)) if variance else 0.0
