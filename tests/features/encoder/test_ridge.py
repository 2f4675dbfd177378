import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from features.classifiers.blend import USUAL, blend, blend_weights
from features.classifiers.ridge import local_ridge
from features.distances.agreement import agreement
from features.engine.values import Candidates, Distances, Labels, Posteriors, References


def clouds(count, seed, wrong=0.0):
    """Points around three centres, and their labels, of which a share is drawn at random."""
    random = np.random.default_rng(seed)
    classes = random.integers(0, 3, count)
    points = (2 * np.eye(3, 8)[classes] + random.normal(size=(count, 8))).astype(np.float32)
    classes = np.where(random.random(count) < wrong, random.integers(0, 3, count), classes)
    return points, ["abc"[number] for number in classes]


def distances_to(points, query):
    values = np.square(points - query).sum(axis=1)
    return Distances(Candidates(np.flatnonzero(values)), values[values > 0])


def witnesses(points, labels, query):
    distances = distances_to(points, query)
    return local_ridge(query, References.of(points), distances, labels, gamma=1, ridge=1), distances


def test_local_ridge_is_kernel_ridge_on_the_nearest_labelled_references():
    (points, names), query = clouds(60, 0), np.ones(8, np.float32)
    labels = Labels.of([name if row % 2 else () for row, name in enumerate(names)])
    distances = distances_to(points, query)
    rows = [row for row in np.argsort(distances.values) if row % 2][:20]
    peer = KernelRidge(alpha=0.002, kernel="rbf", gamma=0.2 / distances.values[rows].mean())
    wanted = peer.fit(points[rows].astype(float), labels.votes(rows)).predict(query[None])[0]
    found = local_ridge(query, References.of(points), distances, labels, neighbours=20)
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_copies_of_the_query_share_the_vote():
    points, labels = np.ones((4, 2), np.int8), Labels.of("aaab")
    distances = Distances(Candidates.all(4), np.zeros(4, np.float32))
    found = local_ridge(points[0], References.of(points), distances, labels)
    assert found == pytest.approx([0.75, 0.25], abs=0.01)


@pytest.mark.parametrize("wrong", [0, 0.4])
def test_the_first_class_is_right_as_often_as_it_says(wrong):
    points, names = clouds(400, 0, wrong)
    labels = Labels.of(names)
    votes, distances = zip(*(witnesses(points, labels, point) for point in points), strict=True)
    weights = blend_weights(votes, distances, labels)
    queries, truths = clouds(400, 1, wrong)
    firsts = [blend(*witnesses(points, labels, q), labels, weights).ranked()[0] for q in queries]
    right = np.mean([name == truth for (name, _), truth in zip(firsts, truths, strict=True)])
    assert np.mean([confidence for _, confidence in firsts]) == pytest.approx(right, abs=0.06)


def test_a_class_outside_the_shortlist_is_as_far_as_the_anchors():
    labels = Labels.of("aabb")
    distances = Distances(Candidates(np.array([0, 1, 2]), anchors=1), np.float32([1, 2, 10]))
    found = blend(np.array([0.8, -0.1]), distances, labels, {"weights": USUAL}).probabilities
    assert found[1] / found[0] == pytest.approx(0.2**3 * np.exp(-8 * 0.9))


def test_codes_share_their_votes_along_each_axis():
    labels = Labels.of(["1121-110-414-700", "1121-110-415-700", "1121-220-415-700", "other"])
    distances = Distances(Candidates.all(4), np.ones(4, np.float32))
    votes = np.array([0.5, 0.3, -0.1, 0.2])
    shared = np.array([[0.7, 0.8, 0.5, 0.7], [0.7, 0.8, 0.2, 0.7], [0.7, 0, 0.2, 0.7], [0.2] * 4])
    wanted = (votes.clip(0) + 0.2) ** 3 * (shared + 0.2).prod(axis=1) ** (3 / 4)
    found = blend(votes, distances, labels, {"weights": USUAL}).probabilities
    assert found == pytest.approx(wanted / wanted.sum())


def test_agreement_stretches_other_classes_and_spares_a_copy():
    labels = Labels.of(["a", "b", ["a", "b"], (), "b"])
    posteriors = Posteriors(labels.names, np.array([0.9, 0.1]), np.arange(2))
    distances = Distances(Candidates.all(5), np.float32([1, 1, 1, 1, 0]))
    found = agreement(distances, posteriors, labels, strength=1)
    assert found.values == pytest.approx([1.1, 1.9, 1, 1.18, 0])
