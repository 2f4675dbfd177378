import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score

from features.engine.values import Candidates
from features.evaluation.comparison import Comparison
from features.evaluation.judge import average_precision
from features.evaluation.matrices import Part
from features.evaluation.metrics import wilson


@pytest.mark.parametrize(("count", "total"), [(0, 5), (5, 5), (208, 1000)])
def test_interval_is_wilsons(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert wilson(count, total) == pytest.approx(list(expected), abs=1e-6)


@pytest.mark.parametrize(("gained", "lost"), [(0, 6), (4, 4), (33, 54)])
def test_paired_test_is_the_exact_binomial_one(gained, lost):
    comparison = Comparison(1000, np.arange(gained), np.arange(lost))
    assert comparison.p_value == pytest.approx(binomtest(gained, gained + lost).pvalue)


@given(st.lists(st.booleans(), max_size=30))
def test_average_precision_agrees_with_scikit_learn(ranking):
    hits = np.array([*ranking, True])
    expected = average_precision_score(hits, -np.arange(len(hits)))
    assert average_precision(hits, hits.sum()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "is_score"),
    [
        ([np.nan, 3, 1, 2], False),
        ([np.inf, -1, -3, -2], False),
        ([-np.inf, 0.1, 0.9, 0.5], True),
        ([np.nan, 10, 90, 50], True),
    ],
)
def test_outside_values_become_distances_with_gaps_last(values, is_score):
    part = Part(np.array([values], np.float32), np.arange(1), np.arange(4), is_score)
    rows, distances = part.distances(0, Candidates.all(4)).nearest()
    assert rows.tolist() == [2, 3, 1, 0]
    assert np.isfinite(distances).all()
    assert distances.min() >= 0
