"""The figures of an evaluation of findings, against plain statements of their formulas."""

import numpy as np
import pytest

from features.engine.store import Images
from features.evaluation.findings import auc, average_precision, related_images, touches


@pytest.mark.parametrize("seed", range(5))
def test_auc_and_average_precision_follow_their_definitions(seed):
    random = np.random.default_rng(seed)
    scores, strata, weights = random.integers([[0], [0], [1]], [[8], [3], [4]], (3, 60))
    present = random.random(60) < 0.3
    pairs = np.outer(weights * present, weights * ~present) * np.equal.outer(strata, strata)
    won = (np.sign(np.subtract.outer(scores, scores)) + 1) / 2
    value, (low, high) = auc(scores, present, strata, np.arange(60), weights)
    assert low < value == pytest.approx(np.average(won, weights=pairs))
    assert value < high
    shares = [np.average(present, weights=weights * (scores >= score)) for score in scores]
    expected = np.average(shares, weights=weights * present)
    assert average_precision(scores, present, weights) == pytest.approx(expected)


def test_the_interval_covers_the_truth_although_patients_repeat():
    random, patients, covered = np.random.default_rng(0), np.arange(400) // 5, []
    for _ in range(400):
        present = (random.random(80) < 0.4)[patients]
        scores = present + 0.96 * random.normal(size=80)[patients] + 0.28 * random.normal(size=400)
        _, (low, high) = auc(scores, present, 0 * patients, patients, np.ones(400))
        covered.append(low < 0.7602 < high)  # The normal distribution at 1 / sqrt(2).
    assert 0.92 < np.mean(covered) < 0.99


def test_a_perfect_ranking_of_few_patients_is_uncertain_and_one_state_has_no_auc():
    rows = np.arange(50)
    value, (low, high) = auc(rows, rows >= 47, 0 * rows, rows, np.ones(50))
    assert (value, high) == (1, 1)
    assert low < 0.5
    assert auc(rows, rows >= 47, rows >= 47, rows, np.ones(50)) == (None, None)


def test_patients_and_copies_link_images_in_chains():
    digests, groups = np.array([[10, 11, 11, 13, 14, 15], [1, 1, 2, 2, 3, 4]])
    linked = related_images(Images(np.arange(6), digests, groups), {3: np.array([14])})
    assert linked.tolist() == [10] * 5 + [15]


def test_a_place_must_touch_the_outline_and_not_just_its_box():
    triangle = [(0.1, 0.1), (0.9, 0.1), (0.1, 0.9)]
    assert touches((0.2, 0.2, 0.3, 0.3), [triangle])
    assert touches((0.0, 0.0, 1.0, 1.0), [triangle])
    assert not touches((0.7, 0.7, 0.8, 0.8), [triangle])
