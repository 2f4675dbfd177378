import numpy as np
import pytest

from features.descriptors.projections import flatten, lda, pca, project
from features.engine.values import Labels, Sample

SPREAD = np.array([[1, 30, 1], [10, 1, 1]])


def sample(count):
    return Sample(np.random.default_rng(0).normal(100, SPREAD, (count, 2, 3)))


def test_flatten_goes_row_after_row():
    assert flatten(np.array([[1, 2], [3, 4]])).tolist() == [1, 2, 3, 4]


def test_pca_gives_the_coordinates_of_a_singular_value_decomposition():
    arrays = sample(50)
    fit = pca(arrays, components=2)
    matrix = np.reshape(arrays, (50, 6))
    left, lengths, _ = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    found = np.array([project(array, fit) for array in arrays])
    np.testing.assert_allclose(abs(found), abs(left * lengths)[:, :2], atol=1e-3)
    assert (fit["mean"].shape, fit["components"].shape) == ((2, 3), (2, 2, 3))


def test_pca_gives_the_same_fit_each_time():
    arrays = Sample(np.random.default_rng(0).normal(size=(60, 80)))
    first, second = (pca(arrays, components=3)["components"] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_lda_finds_what_separates_the_labelled_rather_than_what_varies():
    arrays = sample(200)
    for array in arrays[:90]:
        array[1, 2] += 15
    arrays[-1][0, 0] = 1e6
    fit = lda(arrays, Labels.of(["chest"] * 90 + ["skull"] * 109 + [[]]))
    found = np.array([project(array, fit) for array in arrays[:-1]])
    assert found.shape == (199, 1)
    low, high = sorted([found[:90], found[90:]], key=np.mean)
    assert low.max() < high.min()


@pytest.mark.parametrize(
    ("labels", "length"),
    [([], 1), (["a"], 1), (["a"] * 4, 3), ([[]] * 4, 3), (["a", "b", "c"], 2), ([["a", "b"]], 1)],
)
@pytest.mark.parametrize("flat", [False, True])
def test_a_poor_sample_still_gives_a_usable_fit(labels, length, flat):
    arrays = Sample(array * (not flat) for array in sample(len(labels)))
    found = project(SPREAD, lda(arrays, Labels.of(labels)))
    assert found.shape == (length,)
    assert np.isfinite(found).all()


def test_features_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="one shape"):
        pca(Sample([SPREAD, SPREAD.T]))
    with pytest.raises(ValueError, match=r"the fit is for \(2, 3\)"):
        project(SPREAD.T, pca(sample(5)))
