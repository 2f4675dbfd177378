import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from features.distances.jensen_shannon import jensen_shannon
from features.distances.mahalanobis import mahalanobis, variances
from features.distances.products import LENGTH, ByteTable
from features.distances.vectors import chi_squared, cosine, manhattan
from features.engine.values import Candidates, References, Sample

FORMULAS = {
    manhattan: lambda q, r: abs(q - r).sum(),
    cosine: lambda q, r: 1 - q @ r / (np.linalg.norm(q) * np.linalg.norm(r) or 1),
    chi_squared: lambda q, r: ((q - r)[q != r] ** 2 / (abs(q) + abs(r))[q != r]).sum() / 2,
}
SEEDS = st.integers(0, 999).map(np.random.default_rng)


def distances(measure, query, features, *fit):
    return measure(query, References.of(features), Candidates.all(len(features)), *fit).values


@pytest.mark.parametrize("measure", FORMULAS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@settings(max_examples=15)
@given(random=SEEDS, shape=st.lists(st.integers(1, 9), min_size=1, max_size=3))
def test_a_distance_follows_its_formula_for_any_array(measure, dtype, random, shape):
    features = random.integers(-128, 128, (6, *shape)).astype(dtype)
    features[1] = 0
    slots, rows = random.permutation(6), np.array([0, 1, 2, 4, 5])
    found = measure(features[0], References(features, slots), Candidates(rows)).values
    vectors = features.reshape(6, -1).astype(float)
    expected = [FORMULAS[measure](vectors[0], vector) for vector in vectors[slots[rows]]]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@settings(max_examples=30)
@given(SEEDS, st.integers(2, 400), st.sampled_from([0.02, 1, 100]))
def test_jensen_shannon_is_the_square_of_scipys_metric(random, bins, evenness):
    histograms = random.dirichlet([evenness] * bins, 8).astype(np.float32)
    expected = cdist(histograms[:1], histograms, "jensenshannon")[0] ** 2
    found = distances(jensen_shannon, histograms[0], histograms)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-7)


def test_histograms_with_no_bin_in_common_are_log_2_apart():
    histograms = np.eye(2, 384, dtype=np.float32)
    assert distances(jensen_shannon, histograms[0], histograms) == pytest.approx([0, np.log(2)])


@pytest.mark.parametrize("measure", [*FORMULAS, jensen_shannon])
def test_a_copy_is_at_no_distance_and_a_misfit_is_refused(measure):
    histograms = np.random.default_rng(0).dirichlet([1] * 99, 2).astype(np.float32)
    assert distances(measure, histograms[0], histograms)[0] == 0
    assert not len(distances(measure, histograms[0], []))
    with pytest.raises(ValueError, match="shape"):
        distances(measure, histograms[0, 1:], histograms)


def test_mahalanobis_divides_each_square_by_its_variance():
    vectors = (np.random.default_rng(0).normal(size=(20, 43)) * np.arange(1, 44)).astype(np.float32)
    found = distances(mahalanobis, vectors[0], vectors, variances(Sample(vectors)))
    expected = ((vectors - vectors[0]) ** 2 / vectors.var(axis=0)).sum(axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_value_that_barely_varies_does_not_outweigh_the_others():
    vectors = np.array([[0, 1, 10], [0, 1 - 1e-7, 20]], np.float32)
    query = np.array([0, 0.9999, 10], np.float32)
    found = distances(mahalanobis, query, vectors, variances(Sample(vectors)))
    assert found == pytest.approx([0, 4], abs=0.02)


@pytest.mark.parametrize("count", [0, 1])
def test_variances_of_too_few_images_still_rank(count):
    vectors = np.array([[0, 1], [0, 2], [3, 5]], np.float32)
    near, middle, far = distances(
        mahalanobis, vectors[0], vectors, variances(Sample(vectors[:count]))
    )
    assert 0 == near < middle < far < np.inf


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 9), st.integers(1, 150), st.integers(1, 5000))
def test_a_byte_table_gives_the_cosines_of_rounded_vectors(count, size, width):
    random = np.random.default_rng(width)
    vectors = random.normal(size=(count, width)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = random.integers(-127, 128, (size, width), np.int8)
    rows[0] = 0
    lengths = np.linalg.norm(rows.astype(float), axis=1).clip(1)
    expected = np.rint(vectors * LENGTH).astype(float) @ rows.T / LENGTH / lengths
    assert ByteTable(rows).cosines(vectors) == pytest.approx(expected, abs=1e-6)
    assert expected == pytest.approx(vectors @ rows.T / lengths, abs=2e-4)
