"""The findings' kernels against their formulas, and their models on made-up tokens."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from scipy.stats import mannwhitneyu

from features.descriptors.borders import film_frame
from features.engine.executor import turned
from features.engine.plan import Plan
from features.engine.store import Images
from features.experiments import experiments
from features.findings import places, statistics
from features.findings.models import ALL, FOLDS, fit_models, trust_in
from features.findings.network import findings_plan, with_texture
from features.findings.readings import ABSENT, OUTLINED, PRESENT, UNREAD, Film, Outline, Readings
from features.findings.regression import Whitening, ridge_regressions
from features.findings.texture import patch_weights, texture_of
from features.visualisation.panels import view_of

WHOLE = np.array([0.0, 0.0, 1.0, 1.0])
seeds = st.integers(0, 2**32 - 1)
quick = settings(max_examples=20)


def readings_of(states, categories=0, patients=None):
    ids = np.arange(len(states))
    images = Images(ids, ids + 1, ids if patients is None else patients)
    names = tuple(f"finding {number}" for number in range(states.shape[1]))
    categories = np.broadcast_to(categories, len(ids))
    return Readings(
        images, names, states.astype(np.int8), ("a", "b"), categories, np.ones(len(ids))
    )


def films_with(marked, seed=0):
    """Tokens of noise, with one odd patch where ``marked``, and each one's box."""
    random = np.random.default_rng(seed)
    tokens = random.normal(size=(len(marked), 6, 6, 12))
    rows, columns = random.integers(1, 5, (2, len(marked)))
    tokens[np.arange(len(marked)), rows, columns] += np.outer(marked, 3 * np.sin(np.arange(12)))
    return tokens, np.stack([columns, rows, columns + 1, rows + 1], axis=1) / 6


def textures_of(tokens):
    return np.array([texture_of(each) for each in tokens])


def around(tokens, radius):
    """Gaussian means over the patches of the film, which are the axes before the last."""
    options = {"sigma": radius, "mode": "constant", "radius": 9, "axes": (-3, -2)}
    return gaussian_filter(tokens, **options) / gaussian_filter(np.ones_like(tokens), **options)


@quick
@given(seeds, st.integers(3, 6), st.integers(3, 6), st.sampled_from([5, 130, 384]))
def test_the_texture_is_a_weighted_covariance_of_cosines(seed, rows, columns, channels):
    random = np.random.default_rng(seed)
    tokens, weights = random.normal(3, 2, (rows, columns, channels)), random.random((rows, columns))
    waves = dct(tokens - tokens.mean(axis=(0, 1)))[..., 1:129]
    own, split, covariance = waves - 0.7 * around(waves, 3), waves.shape[-1] * 3 // 4, 0
    for row, column in product(range(rows), range(columns)):
        across = waves[min(row + 1, rows - 1), column] - waves[max(row - 1, 0), column]
        patch = np.append(own[row, column, :split], across[split:] / 1.5)
        covariance += weights[row, column] * np.outer(patch, patch)
    upper = (40 * covariance / covariance.diagonal().mean())[np.triu_indices(len(covariance))]
    assert np.abs(texture_of(tokens, weights.ravel()) - upper.clip(-127, 127)).max() <= 0.501


def test_a_patch_counts_by_its_contrast_and_its_place():
    picture = np.random.default_rng(0).integers(0, 256, (4 * 14, 5 * 14), np.uint8)
    picture[14:28, :28] = 90
    weights = patch_weights(picture, 4, 5).reshape(4, 5)
    for row, column in product(range(4), range(5)):
        contrast = picture[14 * row :, 14 * column :][:14, :14].std()
        distance = np.hypot((row - 1.5) / 4, (column - 2) / 5) * 16 / 7
        edge = 0.25 ** ((row in (0, 3)) + (column in (0, 4)))
        expected = contrast**0.75 * np.exp(-(distance**2) / 2) * edge
        assert weights[row, column] == pytest.approx(expected, rel=1e-5)
    assert patch_weights(255 - picture, 4, 5) == pytest.approx(weights.ravel())
    assert not texture_of(np.ones((4, 5, 8)), patch_weights(0 * picture, 4, 5)).any()


@quick
@given(seeds)
def test_the_slopes_are_those_of_weighted_regressions_within_categories(seed):
    random, categories = np.random.default_rng(seed), np.arange(60) % 2
    present, weights = random.random((60, 2)) < 0.4, random.uniform(1, 3, 60)
    terms = np.column_stack([present[:, 1], categories, 1 - categories])
    penalty = np.diag([statistics.STEADYING, 0, 0])
    exact = np.linalg.solve(terms.T * weights @ terms + penalty, terms.T * weights @ present[:, 0])
    found = statistics.slopes(present, categories, np.column_stack([weights, weights]))
    assert found[0, 1] == pytest.approx(exact[0], abs=1e-9)


@quick
@given(seeds)
def test_the_regressions_solve_their_normal_equations(seed):
    random = np.random.default_rng(seed)
    rows, targets = (random.normal(size=(30, n)).astype(np.float32) for n in (8, 3))
    trust = random.choice(np.float32([0, 0.5, 1]), targets.shape)
    solved = ridge_regressions(rows, targets, trust, 2)
    for found, target, weight in zip(solved.T, targets.T, trust.T, strict=True):
        exact = np.linalg.solve(rows.T * weight @ rows + 2 * np.eye(8), rows.T @ (weight * target))
        assert found == pytest.approx(exact, abs=1e-4)


@quick
@given(seeds)
def test_stored_weights_score_as_the_whitened_rows_do(seed):
    textures = textures_of(films_with(np.arange(20) % 2, seed)[0])
    whitening = Whitening(textures, np.zeros(20, int))
    rows = whitening.rows(textures)
    assert np.square(rows).sum(axis=1).mean() == pytest.approx(1, rel=1e-3)
    solved = np.random.default_rng(seed).normal(size=rows.shape[1]).astype(np.float32)
    scores = (textures - whitening.mean) @ whitening.for_stored(solved)
    assert scores == pytest.approx(rows @ solved, abs=1e-3)


@quick
@given(seeds)
def test_the_auc_counts_the_weighted_pairs_of_a_category(seed):
    random = np.random.default_rng(seed)
    scores, categories = random.integers(0, 6, 30), np.arange(30) % 3
    present, weights = np.arange(30) < random.integers(1, 25), random.uniform(1, 4, 30)
    pairs = np.outer(present * weights, ~present * weights) * (categories[:, None] == categories)
    won = (np.sign(scores[:, None] - scores) + 1) / 2
    found = statistics.auc_within(scores, present, categories, weights)
    assert found == pytest.approx((pairs * won).sum() / pairs.sum())


@quick
@given(seeds)
def test_the_evidence_is_the_rank_sum_and_a_patient_counts_once(seed):
    present, one = np.arange(200) < 50, np.zeros(200, int)
    scores = np.random.default_rng(seed).normal(size=200) + present
    wins = mannwhitneyu(scores[present], scores[~present]).statistic
    expected = (wins - 50 * 150 / 2) / np.sqrt(50 * 150 * 200 / 12)
    given = scores, present, one, np.arange(200)
    assert statistics.evidence(*given) == pytest.approx(expected)
    fourfold = (np.repeat(each, 4) for each in given)
    assert statistics.evidence(*fourfold) == pytest.approx(expected, rel=1e-3)


def test_the_calibration_finds_the_true_factors():
    random = np.random.default_rng(0)
    terms = statistics.odds_terms(random.normal(size=20_000), random.uniform(0.1, 0.6, 20_000))
    present = random.random(20_000) < 1 / (1 + np.exp(-terms @ [2, 1, -0.5]))
    found = statistics.calibration(terms, present, np.ones(20_000))
    assert found == pytest.approx([2, 1, -0.5], abs=0.08)


def test_a_pointer_minimises_its_loss():
    tokens, boxes = films_with(np.ones(40))
    films = [Film(each, WHOLE) for each in tokens]
    shares = np.array([places.patch_shares(f, [b]) for f, b in zip(films, boxes, strict=True)])
    taught = np.arange(40)[:, None] < [40, 10, 0]
    own = tokens - tokens.mean(axis=(1, 2), keepdims=True)
    patches = np.concatenate([own, 1.5 * around(own, 1)], axis=3).reshape(40, 36, 24)
    pointers = places.pointers(films, shares, taught).reshape(3, 24)
    for pointer, used in zip(pointers, taught.T, strict=True):
        errors = (softmax(patches @ pointer, axis=1) - shares)[used]
        slope = np.einsum("ip,ipc->c", errors, patches[used]) + places.RIDGE * own.var() * pointer
        assert slope == pytest.approx(0, abs=0.05)


def test_a_box_goes_to_the_trimmed_film_and_back():
    picture = np.zeros((100, 200), np.uint8)
    picture[20:, 40:120] = np.random.default_rng(0).integers(0, 256, (80, 80))
    tokens = np.zeros((4, 4, 2))
    tokens[1, 2] = 1
    film, box = Film(tokens, film_frame(picture)), (0.4, 0.4, 0.5, 0.6)
    assert places.patch_shares(film, [box]) == pytest.approx(tokens[..., 0].ravel(), abs=1e-4)
    pointer = np.array([[[20, 20], [0, 0]]])
    assert places.strongest_places(film, pointer) == [pytest.approx(box)]
    for point_or_outside in (0.45, 0.5, 0.45, 0.5), (0.9, 0, 1, 0.1):
        assert places.patch_shares(film, [point_or_outside]).max() == pytest.approx(1)


def test_a_box_lies_between_two_strong_patches():
    tokens = np.zeros((4, 4, 1))
    tokens[1, 1:3] = 1
    found = places.strongest_places(Film(tokens, WHOLE), np.array([[[40], [0]]]))
    assert found == [pytest.approx((0.375, 0.25, 0.625, 0.5))]


@pytest.mark.parametrize("turn", range(8))
def test_a_box_is_turned_back(turn):
    picture = np.zeros((10, 20), np.uint8)
    picture[1:3, 4:10] = 255
    marked = turned(picture, turn) != turned(picture, turn)[0, 0]
    rows, columns = marked.nonzero()
    corners = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    box = np.divide(corners, np.tile(marked.shape[::-1], 2))
    assert places.turned_back(box, turn) == pytest.approx((0.2, 0.1, 0.5, 0.3))


def test_a_sample_keeps_a_rare_finding_and_the_rates():
    states = np.random.default_rng(0).random((100_000, 3)) < [0.3, 0.05, 0.0002]
    outlines = [
        Outline(image, 0, [(0, 0, 1, 1)]) for image in np.flatnonzero(states[:, 0])[:999].tolist()
    ]
    sample = replace(readings_of(states), outlines=outlines).sample(4096)
    assert len(sample) == pytest.approx(4096, rel=0.05)
    assert sample.states[:, 2].sum() == states[:, 2].sum()
    assert sample.weights @ sample.states == pytest.approx(states.sum(axis=0), rel=0.1)
    assert len(sample.outlines) == OUTLINED


def test_unread_images_count_only_where_the_finding_occurs_and_few_are_read():
    states = np.array([PRESENT, UNREAD, UNREAD, *[ABSENT] * 200])[:, None]
    readings = readings_of(states, [0, 0, 1, *[0] * 200])
    for absent, trust in (0, 0.5), (100, 0.25), (200, 0):
        assert trust_in(readings.take(np.arange(3 + absent)))[:3, 0].tolist() == [1, trust, 0]


def test_the_models_find_and_place_a_finding_in_other_patients():
    marked = np.arange(600) % 3 == 0
    tokens, boxes = films_with(marked)
    outlines = [Outline(at, 0, [boxes[at]]) for at in range(0, 90, 3)]
    films = {at: Film(each, WHOLE) for at, each in enumerate(tokens)}
    readings = readings_of(np.stack([marked, marked], axis=1)[:300])
    textures = textures_of(tokens)
    models = fit_models(textures[:300], replace(readings, outlines=outlines, films=films))
    chances = models.probabilities(models.scores(textures[300:]), np.zeros(300, int))
    assert ((chances > 0.5) == marked[300:, None]).mean() > 0.9
    assert chances.mean(axis=0) == pytest.approx(1 / 3, abs=0.05)
    for at in range(300, 360, 3):
        assert models.boxes(films[at]) == [pytest.approx(tuple(boxes[at]), abs=0.06), None]
    facts = view_of("finding models", models.fit).facts
    assert facts["finding 0"].startswith("reliable; AUC ")
    assert facts["finding 0"].endswith("100 present, 200 absent, 30 outlined")


def test_a_category_with_enough_patients_has_an_auc_of_its_own():
    marked, categories = np.arange(330) % 2, np.repeat([0, 1, -1], [150, 150, 30])
    patients = np.minimum(np.arange(330), 305)
    textures = textures_of(films_with(marked * (categories == 0))[0])
    summary = fit_models(textures, readings_of(marked[:, None], categories, patients)).summaries
    aucs, pooled = summary["finding 0"].aucs, summary["finding 0"].auc
    assert aucs.keys() == {"a", "b"}
    assert aucs["b"] + 0.1 < pooled < aucs["a"] - 0.1


def test_a_finding_read_in_few_images_learns_from_one_that_goes_with_it():
    marked = np.arange(400) % 2
    textures, states = textures_of(films_with(marked)[0]), np.column_stack([marked, marked])[:300]
    states[30:, 1], categories = UNREAD, np.arange(300) >= 30

    def auc(states):
        models = fit_models(textures[:300], readings_of(states, categories.astype(int)))
        scores = models.scores(textures[300:])[:, -1]
        return statistics.auc_within(scores, marked[300:] == 1, np.zeros(100), np.ones(100))

    assert auc(states) > auc(states[:, 1:])


def test_a_left_out_fold_knows_nothing_of_its_patients():
    marked, patients = np.arange(120) % 2, np.arange(120) // 4
    textures, states = textures_of(films_with(marked)[0]), np.column_stack([marked, marked])
    first = fit_models(textures, readings_of(states, patients=patients))
    folds = first.folds_of(np.arange(1, 122))
    assert folds[-1] == ALL
    assert len(set(zip(patients, folds, strict=False))) == 30
    flipped = np.column_stack([np.where(folds[:-1] == 2, 1 - marked, marked), marked])
    second = fit_models(textures, readings_of(flipped, patients=patients))
    for fold in range(FOLDS + 1):
        same = np.allclose(first.scores(textures, fold), second.scores(textures, fold), atol=1e-4)
        assert same == (fold == 2)


def test_neither_chance_nor_the_category_nor_the_patient_makes_a_model_reliable():
    random, categories, patients = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) // 8
    tokens = films_with(categories)[0] * random.uniform(0.5, 2, (50, 1, 1, 12))[patients]
    shuffled = random.random((400, 20)) < 0.2
    by_category = random.random(400) < 0.1 + 0.7 * categories
    by_patient = (random.random((50, 10)) < 0.3)[patients]
    states = np.column_stack([shuffled, by_category, by_patient])
    models = fit_models(textures_of(tokens), readings_of(states, categories, patients))
    assert not any(each.reliable for each in models.summaries.values())
    assert models.summaries["finding 20"].rates == pytest.approx({"a": 0.1, "b": 0.8}, abs=0.07)


@pytest.mark.parametrize(("count", "side"), [(1, 6), (2, 6), (12, 1)])
def test_one_image_or_an_encoder_without_patches_gives_a_model_that_claims_nothing(count, side):
    marked = np.arange(count) % 2 == 0
    textures = textures_of(films_with(marked)[0][:, :side, :side])
    models = fit_models(textures, readings_of(marked[:, None], -1))
    assert not models.summaries["finding 0"].reliable
    assert 0 < models.probabilities(models.scores(textures[0]), models.category("new")) < 1


@pytest.mark.parametrize("name", ["best", "euclidean"])
def test_an_import_stores_the_texture_besides_and_trims_once(name):
    plan = Plan.of(experiments()[name])
    both = with_texture(plan, findings_plan())
    assert set(both.stored) == {*plan.stored, "findings texture"}
    assert [step.method.name for step in both.steps.values()].count("trim") == 1
