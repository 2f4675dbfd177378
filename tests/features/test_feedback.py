import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from features import feedback
from features.engine.memory import Collection
from features.engine.plan import Plan, Scope
from features.experiments import experiments
from features.feedback import Scores, refined
from features.phantoms import REGIONS, phantom


def points(seed, count=30):
    """The scores of a pool for the query, and for each of its members."""
    places = np.random.default_rng(seed).normal(size=(count + 1, 4))
    kernel = np.exp(-np.square(places[:, None] - places).sum(axis=2) / 8)
    return kernel[0, 1:], kernel[1:, 1:]


@given(st.integers(0, 999), st.lists(st.sampled_from([-1, -0.5, 0.5, 1]), min_size=1, max_size=8))
def test_unrated_scores_are_the_kernel_ridge_estimate(seed, ratings):
    (own, others), ratings, count = points(seed), np.array(ratings), len(ratings)
    found = refined(Scores(own, own), others[:count], np.arange(count), ratings)

    gram = np.block([[np.ones((1, 1)), own[:count]], [own[:count, None], others[:count, :count]]])
    noise = np.diag([0.3, *(0.3 / abs(ratings))])
    estimate = np.array([1, *(ratings > 0)]) @ np.linalg.inv(gram + noise) @ [own, *others[:count]]
    np.testing.assert_allclose(found.shown[count:], estimate[count:].clip(0.001, 0.999))
    sure = np.flatnonzero(abs(ratings) == 1)
    np.testing.assert_allclose(found.shown[sure], ratings[sure] > 0, atol=1e-12)


def test_the_preference_for_a_class_lasts_until_a_rating_contradicts_it():
    own, others = points(0)
    scores = Scores(own * np.linspace(1, 0.5, len(own)), own)
    agreed, contradicted = (
        refined(scores, others[:1], np.arange(1), np.array([r])) for r in (1, -1)
    )
    assert agreed.shown[-1] < agreed.plain[-1]
    np.testing.assert_array_equal(contradicted.shown, contradicted.plain)


def test_rated_images_are_compared_before_labels_reorder_anything():
    assert feedback.label_free(Plan.of(experiments()["best"])) == "distance"
    plan = Plan.of(experiments()["euclidean"])
    assert feedback.label_free(plan) == plan.outputs["distances"]


def test_a_rated_image_scores_the_pool_as_it_would_as_a_query():
    pictures = [phantom(region, seed, side=64).pixels for region in REGIONS for seed in (0, 1)]
    found = Collection(pictures).searcher(experiments()["euclidean"])(pictures[3])
    pool = np.array([0, 2, 7])
    collectors = [step.name for step in found.plan.in_scope(Scope.REFERENCES)]
    shared = {name: found.values[name] for name in (*collectors, "LABELS")}
    [similar] = feedback.similarities(found.plan, shared, [3], pool, fetch=None)
    # Its own distance of 0 is among the twelve that make its mean.
    np.testing.assert_allclose(similar, feedback.scores_at(found, pool).plain ** (12 / 11), 1e-5)
