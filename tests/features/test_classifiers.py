import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.classifiers.kernel_density import kernel_density, kernel_width
from features.classifiers.neighbours import knn
from features.distances.combination import combine, penalise, penalty_weight
from features.engine.values import Candidates, Distances, Labels, Sample

SEEDS = st.integers(0, 2**32 - 1)


def distances(values):
    return Distances(Candidates.all(len(values)), np.array(values, np.float32))


def widths(width, **ratios):
    arrays = {
        "width": [width],
        "local": [False],
        "classes": [*ratios],
        "ratios": [*ratios.values()],
    }
    return {name: np.array(value) for name, value in arrays.items()}


def probes(points):
    rows = np.arange(len(points))
    matrix = np.square(points[:, None] - points).sum(axis=2).astype(np.float32)
    return Sample(Distances(Candidates(rows[rows != r]), matrix[r, rows != r]) for r in rows)


@given(SEEDS)
def test_kernel_density_is_equations_12_and_13(seed):
    random = np.random.default_rng(seed)
    values, names = random.uniform(0, 9, 30), np.array([*"abc" * 10])
    ratios = dict(zip("abc", random.uniform(0.5, 2, 3), strict=True))
    sums = np.array([np.exp(-values[names == c] / (3 * ratios[c])).sum() for c in "abc"])
    found = kernel_density(distances(values), Labels.of(names.tolist()), widths(3, **ratios))
    assert found.probabilities == pytest.approx(sums / sums.sum(), rel=1e-4)
    assert found.ranking.tolist() == np.argsort(-sums).tolist()


def test_classes_stay_ranked_where_their_kernels_underflow():
    found = kernel_density(distances([9e6, 1e6, 5e6]), Labels.of([*"abc"]), widths(1))
    assert found.ranked() == [("b", 1), ("c", 0), ("a", 0)]


def test_an_image_with_two_labels_shares_its_vote():
    found = kernel_density(distances([1, 1, 0]), Labels.of([["a", "b"], "b", []]), widths(1))
    assert found.probabilities == pytest.approx([0.25, 0.75])


def test_the_fitted_width_follows_the_scale_of_the_distances():
    random = np.random.default_rng(0)
    points = random.normal(size=(80, 2)) + np.repeat([[0, 0], [2, 0]], 40, axis=0)
    labels = Labels.of([*"a" * 40, *"b" * 40])
    small, large = (kernel_width(probes(points * s), labels, variance="pooled") for s in (1, 10))
    assert 0.1 < small["width"][0] < 4
    assert large["width"] == pytest.approx(100 * small["width"], rel=1e-3)


def test_a_scattered_class_gets_a_wider_kernel_and_a_lone_image_the_pooled_one():
    points = (
        np.random.default_rng(0).normal(size=(81, 2)) * np.repeat([1, 3, 1], [40, 40, 1])[:, None]
    )
    labels = Labels.of([*"a" * 40, *"b" * 40, "c"])
    tight, wide, lone = kernel_width(probes(points), labels, Sample(points), variance="class")[
        "ratios"
    ]
    assert tight < lone == 1 < wide


def test_a_tie_of_k_neighbours_goes_to_the_nearer():
    found = knn(distances([4, 1, 2, 3, 5, 0]), Labels.of([*"bbaac", []]), k=4)
    assert found.ranked() == [("b", 0.5), ("a", 0.5), ("c", 0)]


@given(SEEDS)
def test_the_combination_is_equations_1_and_2(seed):
    parts, weights = np.random.default_rng(seed).uniform(1, 99, (3, 20)), [0.42, 0.18, 0.4]
    named = dict(zip(("first_weight", "second_weight", "third_weight"), weights, strict=True))
    published = weights @ (parts / parts.sum(axis=1, keepdims=True))
    assert combine(*map(distances, parts), **named).values == pytest.approx(
        20 * published, rel=1e-5
    )


def test_the_penalty_weighs_a_share_of_the_mean_distance():
    weight = penalty_weight(Sample([distances([10, 30]), distances([60, 60])]), share=0.5)
    assert penalise(distances([1, 2]), distances([0, 0.5]), weight).values.tolist() == [1, 12]


def test_anchors_give_the_mean_and_are_never_ranked():
    found = Distances(Candidates(np.array([4, 7, 0, 9]), 2), np.array([3, 2, 0, 20], np.float32))
    assert found.nearest()[0].tolist() == [7, 4]
    assert found.mean() == 10
