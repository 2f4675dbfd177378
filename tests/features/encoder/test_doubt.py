import numpy as np
import pytest

from features.classifiers.doubt import CLEAR, doubt, foreignness, support, support_scale
from features.distances.euclidean import euclidean
from features.engine.values import Candidates, Labels, Posteriors, References

CENTRES = np.eye(4, 40, dtype=np.float32) * 10


def films(classes, seed=0):
    return CENTRES[classes] + np.random.default_rng(seed).normal(size=(len(classes), 40)).astype(
        "f"
    )


def support_of(query, vectors, labels):
    references = References.of(vectors)
    distances = euclidean(query, references, Candidates.all(len(vectors)))
    return support(query, references, distances, Labels.of(labels))


def doubt_of(supports, equipment=1.0, foreign=0.3):
    first = Posteriors(("a",) * len(supports), np.ones(len(supports)), np.arange(len(supports)))
    given = np.array([foreign]), np.array([equipment])
    return doubt(np.array(supports), {"scale": np.ones(1)}, first, *given)[0]


def test_support_is_a_kernel_regression_on_each_body_part():
    classes = np.arange(30) % 3
    vectors, query = films(classes).astype(float), films([0], 1)[0]
    labels = [[["hand"], ["hand", "wrist"], ["knee"]][c] for c in classes]
    to_query = np.square(vectors - query).sum(axis=1)
    between = np.square(vectors[:, None] - vectors).sum(axis=2)
    kernel = np.exp(-0.2 * between / to_query.mean()) + 0.002 * np.eye(30)
    shows = np.array([classes < 2, classes == 2, classes == 1], float).T
    wanted = np.exp(-0.2 * to_query / to_query.mean()) @ np.linalg.solve(kernel, shows)
    wanted /= (np.array([21, 11, 11]) / 32) ** 0.2
    assert support_of(query, films(classes), labels) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("one", "other", "together"),
    [
        ("chest/AP", "chest/PA", True),
        ("chest/AP", "knee/AP", False),
        ("1121-120-414-700", "1121-220-415-700", True),
        ("1121-120-414-700", "1121-120-421-700", False),
        ("1121-120-200-700", "1121-220-230-700", True),
    ],
)
def test_the_views_of_one_body_part_support_each_other(one, other, together):
    classes = np.arange(40) % 2
    found = support_of(films([0], 1)[0], films(classes), [(one, other)[c] for c in classes])
    assert (found[0] == found[1]) == together


def test_most_films_of_an_unknown_class_are_doubted_and_no_known_one_is():
    classes = np.arange(90) % 3
    vectors, labels = films(classes), list(map(str, classes))
    known, unknown = (
        [doubt_of([support_of(query, vectors, labels).max()]) for query in films([kind] * 15, 1)]
        for kind in (0, 3)
    )
    assert np.median(unknown) > 1 > max(known)
    assert min(unknown) > max(known)


@pytest.mark.parametrize(
    ("supports", "equipment", "foreign", "marked"),
    [
        ([0.3], 1, 0.3, True),
        ([0.3], 1, 0.9, True),
        ([0.3], 6, 0.3, False),
        ([0.1], 60, 0.3, True),
        ([-0.1], 6, 0.3, True),
        ([0.9], 1, 1.1, True),
        ([], 1, 0.3, False),
        ([], 1, 1.1, True),
        ([0.0], 0, 0, False),
    ],
)
def test_less_support_is_asked_of_films_from_other_equipment(supports, equipment, foreign, marked):
    assert (doubt_of(supports, equipment, foreign) > 1) == marked


@pytest.mark.parametrize(("rival", "marked"), [("knee", True), ("hand/lateral", False)])
def test_other_equipment_excuses_less_where_the_body_part_is_a_guess(rival, marked):
    names = "hand/PA", rival, f"{rival}/left"
    posteriors = Posteriors(names, np.array([0.4, 0.3, 0.3]), np.arange(3))
    given = np.array([0.3]), np.array([60.0])
    assert (doubt(np.full(3, 0.15), {"scale": np.ones(1)}, posteriors, *given)[0] > 1) == marked


def test_a_round_picture_is_foreign_sooner_than_a_limb_or_a_full_film():
    y, x = np.mgrid[:32, :32] - 15.5
    disc, limb, full = np.hypot(y, x) < 14, abs(x) < 4, np.ones((32, 32))

    def foreign(shape, strangeness):
        return foreignness(np.float32([strangeness]), np.uint8(shape * 120))[0] > 1

    assert [foreign(shape, 3.5) for shape in (disc, limb, full)] == [True, False, False]
    assert not foreign(disc, 2.9)
    assert not foreign(np.ones((1, 1)), 3.5)
    assert [foreign(limb, strangeness) for strangeness in (5, 6)] == [False, True]


@pytest.mark.parametrize(
    ("right", "wrong", "usual", "scale"),
    [(40, 9, 0.9, 1), (40, 9, 0.1, 0.1 / CLEAR), (19, 9, 0.9, 0)],
)
def test_the_demand_falls_where_right_answers_have_little_support(right, wrong, usual, scale):
    supports = [np.array([usual, 0])] * right + [np.array([0.01, 0])] * wrong
    fit = support_scale(supports, Labels.of(["a"] * right + ["b"] * wrong))
    assert fit["scale"] == pytest.approx([scale])
