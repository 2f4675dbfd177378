from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from features.engine.executor import extract
from features.engine.memory import Collection
from features.engine.network import ROOT, Network
from features.engine.values import Candidates, Distances, References, Sample
from features.groups.space import unit
from features.phantoms import phantom
from features.quality.checks import Checks, check, companions
from features.quality.films import Films, folds_of
from features.quality.fitting import fit_checks
from features.quality.limits import limit_for
from features.quality.metric import patient_metric, patient_vector
from features.quality.network import ASPECT, ICON, PATCHES, STORED, TOKENS, quality_plan
from features.quality.patients import RIDGE, SHARED, by_chance, within_patients
from features.quality.votes import fit_classes, fit_mirror

KINDS = np.random.default_rng(0).normal(size=(2, 64, 32))


def invented(bodies, patients=None, parts=None):
    """Films whose features are those of their body and part, with noise. They have no pictures."""
    random, count = np.random.default_rng(1), len(bodies)
    parts = np.zeros(count, int) if parts is None else np.array(parts)
    looks = random.normal(size=(max(bodies) + 1, 64, 32))[bodies]
    values = KINDS[parts] + 0.4 * looks + 0.3 * random.normal(size=looks.shape)
    levels = np.floor(2.2 * values + 8).clip(0, 15).astype(np.uint8)
    features = {
        ICON: random.integers(0, 255, (count, 32, 32), np.uint8),
        ASPECT: np.zeros((count, 1), np.float32),
        TOKENS: (16 * values[:, :9] + 20).reshape(count, 3, 3, 32).astype(np.int8),
        PATCHES: levels[..., ::2] * 16 + levels[..., 1::2],
    }
    return Films(
        {name: References.of(each) for name, each in features.items()},
        np.array(bodies if patients is None else patients),
        [(("chest",), ("knee",))[part] for part in parts],
        ["PA"] * count,
        [""] * count,
        lambda row: None,
        lambda row: None,
    )


def of_pictures(pictures, encoder):
    plan, count = quality_plan(encoder), len(pictures)
    names = [name for name in STORED if name in plan.steps]
    features = [extract(plan, names, {ROOT: each}) for each in pictures]
    return Films(
        {name: References.of([each[name] for each in features]) for name in names},
        np.full(count, -1),
        [()] * count,
        [""] * count,
        [""] * count,
        pictures.__getitem__,
        pictures.__getitem__,
        pixels=[each.size for each in pictures],
    )


def listed(films, kind, fit=None, rows=None):
    found = check(fit_checks(films) if fit is None else fit, films, rows)
    return {each.row: each for each in found if each.kind == kind}


def test_a_misfiled_film_is_listed_with_the_film_that_it_belongs_with():
    bodies = np.arange(120) // 3
    patients = bodies.copy()
    patients[4] = 20
    found = listed(invented(bodies, patients), "wrong-patient")
    assert list(found) == [4]
    assert found[4].other in (3, 5)
    assert found[4].against in (60, 61, 62)


def test_a_misfiled_arrival_is_traced_among_its_nearest_films():
    bodies = [*np.arange(120) // 3, 1]
    fit = fit_checks(invented(bodies[:120]))
    found = listed(invented(bodies, [*bodies[:120], 20]), "wrong-patient", fit, np.array([120]))
    assert found[120].other in (3, 4, 5)


@pytest.mark.parametrize(
    ("priors", "arrival", "misfiled", "read"),
    [
        ([40] * 9, 40, [], 4),
        ([40] * 9, 7, [129], 10),
        ([40, 40, 7, 7, 7, 7, 40, 40, 40], 7, [], 10),
    ],
)
def test_all_priors_are_read_only_if_a_few_leave_a_doubt(
    priors, arrival, misfiled, read, monkeypatch
):
    bodies = [*np.arange(120) // 3, *priors, arrival]
    fit, films = fit_checks(invented(bodies[:120])), invented(bodies, [*bodies[:120], *[40] * 10])
    rows, seen, reader = companions(films, np.array([129])), set(), Checks._read
    assert rows.tolist() == [120, 121, 128, 129]
    monkeypatch.setattr(Checks, "_read", lambda *given: seen.update(given[2]) or reader(*given))
    found = check(fit, films, rows, settled=np.arange(129))
    assert [each.row for each in found] == misfiled
    assert len(seen - set(range(120))) == read


def test_of_two_films_that_disagree_both_are_listed_unless_one_has_an_owner():
    bodies = [*np.arange(120) // 3, 40, 7, 41, 42]
    patients = [*bodies[:120], 40, 40, 41, 41]
    found = listed(invented(bodies, patients), "wrong-patient")
    assert sorted(found) == [121, 122, 123]


def test_other_sides_and_views_of_a_patient_are_not_compared():
    films = invented([*np.arange(120) // 3, 40, 41], [*np.arange(120) // 3, 0, 1])
    films = replace(films, sides=["L"] * 120 + ["R", "L"], views=["PA"] * 121 + ["LATERAL"])
    assert not listed(films, "wrong-patient")


def test_nothing_is_said_where_a_patients_films_are_as_unlike_as_strangers():
    assert not listed(invented(np.arange(120), np.arange(120) // 3), "wrong-patient")


def test_an_arrival_is_judged_by_a_fit_to_patients_with_one_film_each():
    fit = fit_checks(invented(np.arange(100)))
    films = invented([*range(100), 3, *range(100, 110)], [*range(100), 3, *range(10, 20)])
    found = listed(films, "wrong-patient", fit, np.arange(100, 111))
    assert found.keys() <= set(range(101, 111))
    assert len(found) >= 5


def test_a_wrong_body_part_is_listed_with_the_right_one():
    films = invented(np.arange(80), parts=np.arange(80) % 2)
    films = replace(films, parts=[("knee",), *films.parts[1:]])
    found = listed(films, "wrong-body-part")
    assert {row: each.suggestion for row, each in found.items()} == {0: "chest"}


def test_a_wrong_view_is_listed_and_a_broader_one_is_not():
    films = invented(np.arange(90), parts=np.arange(90) % 2)
    views = ["AP", *["AP", "PA"] * 35, *["FRONTAL"] * 19]
    found = listed(replace(films, parts=[("chest",)] * 90, views=views), "wrong-view")
    assert {row: each.suggestion for row, each in found.items()} == {0: "PA"}


def test_a_lateral_film_given_as_frontal_is_not_taken_for_another_patients():
    bodies, lateral = np.arange(120) // 3, np.arange(120) >= 90
    views = np.where(lateral, "LATERAL", "PA").tolist()
    bodies[4], lateral[4] = 40, True
    films = invented(bodies, np.arange(120) // 3, lateral.astype(int))
    films = replace(films, parts=[("chest",)] * 120, views=views)
    found = check(fit_checks(films), films)
    assert [(each.row, each.kind) for each in found] == [(4, "wrong-view")]


def test_a_film_of_another_kind_is_listed_as_no_radiograph_and_nothing_else():
    films = invented(np.arange(120) // 2)
    films.features[TOKENS].data[9] *= -1
    assert [(each.row, each.kind) for each in check(fit_checks(films), films)] == [
        (9, "not-a-radiograph")
    ]


def test_no_fold_learns_from_its_own_patients():
    films = invented(np.arange(90) // 3, parts=np.arange(90) // 45)
    fit = fit_checks(films)
    folds = folds_of(fit["patients: owners"])
    for fold in range(5):
        assert len(taught := fit[f"patients: taught {fold}"])
        assert fold not in folds[taught]
        assert not fit["parts: weights"][fold, folds[fit["parts: rows"]] == fold].any()


def test_mirroring_is_judged_only_where_one_way_is_usual():
    random, rows = np.random.default_rng(0), np.arange(100)
    noise, side = 0.1 * random.normal(size=(100, 30)), np.eye(30)[0]

    def fit(signs):
        own, mirrored = (unit(noise + each[:, None] * side) for each in (signs, -signs))
        return fit_mirror(own, rows % 5, rows, mirrored, 0.01)

    assert fit(np.where(rows < 3, -1, 1))["weights"][:, 0].max() < -0.5
    assert fit(random.choice([-1, 1], 100)) == {}


def test_one_class_alone_contradicts_nothing():
    stated = np.array(["chest"] * 20)
    assert fit_classes(np.eye(20, dtype=np.float32), stated, np.arange(20) % 5, 0.5, 0.01) == {}


@pytest.mark.parametrize("wrong", [0, 200, 1000])
def test_errors_in_the_collection_do_not_move_the_limit(wrong):
    random = np.random.default_rng(0)
    sound, errors = random.normal(size=10_000), random.normal(5, size=5000)
    limit = limit_for(np.append(sound, random.normal(5, size=wrong)), errors, 0.01)
    assert (sound > limit).mean() == pytest.approx(0.01, abs=0.004)


@pytest.mark.parametrize("score", [4.0, 5.0, 9.0])
def test_a_lone_error_is_listed_whether_it_is_plainer_than_most_or_not(score):
    random = np.random.default_rng(0)
    sound, errors = random.normal(size=50), random.normal(5, size=200)
    assert limit_for(np.append(sound, score), errors, 0.005) == sound.max()


def test_a_patient_with_many_films_hides_no_more_strangers_than_one_with_few():
    best = np.random.default_rng(0).normal(size=(2000, 16))
    gains = [best[:, :films].max(axis=1).mean() - by_chance(films) for films in (1, 4, 16)]
    assert gains == pytest.approx([0, 0, 0], abs=0.5)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_the_metric_whitens_by_the_covariance_within_patients(seed):
    vectors = unit(np.random.default_rng(seed).normal(size=(12, 20)))
    groups = np.arange(12) // 3
    offsets = vectors - (1 - SHARED) * vectors.reshape(4, 3, 20).mean(axis=1)[groups]
    expected = vectors @ np.linalg.inv(np.eye(20) + offsets.T @ offsets / RIDGE) @ vectors.T
    products = vectors @ vectors.T
    nuisance = products @ within_patients(products, groups)
    assert products - nuisance @ nuisance.T == pytest.approx(expected, abs=1e-3)

    strangers = [Candidates(np.flatnonzero(groups != own)) for own in groups]
    fit = patient_metric(Sample(vectors), Sample(Distances(own, np.zeros(9)) for own in strangers))
    placed = unit(np.array([patient_vector(each, fit) for each in vectors], np.float32))
    lengths = np.sqrt(expected.diagonal())
    assert placed @ placed.T == pytest.approx(expected / np.outer(lengths, lengths), abs=0.03)


def test_the_distance_runs_as_a_network(tiny_encoder):
    nodes = {
        "patches": {"method": "packed_patches", "picture": ROOT},
        "words": {"method": "patch_words", "patches": "patches", "words": 8},
        "signature": {"method": "patient_signature", "patches": "patches", "words": "words"},
        "signatures": {"method": "collect", "feature": "signature"},
        "plain": {"method": "euclidean", "query": "signature", "references": "signatures"},
        "metric": {"method": "patient_metric", "signatures": "signature", "strangers": "plain"},
        "vector": {"method": "patient_vector", "signature": "signature", "metric": "metric"},
        "vectors": {"method": "collect", "feature": "vector"},
        "distance": {"method": "euclidean", "query": "vector", "references": "vectors"},
    }
    pictures = [phantom("chest", seed, side=64).pixels for seed in range(8)]
    collection = Collection(pictures, ["chest"] * 8, list("abababab"))
    found = collection.searcher(Network(nodes, {"distances": "distance"}))(pictures[3])
    assert len(found.values["metric"]["axes"]) == 8
    assert set(found.distances.nearest(3)[0].tolist()) == {1, 5, 7}


@pytest.mark.parametrize("encoder", [None, "default"])
def test_altered_copies_are_listed_and_their_originals_are_not(encoder, tiny_encoder):
    pictures = [phantom(region, 1, side=128).pixels for region in ("chest", "skull", "abdomen")]
    pictures += [255 - pictures[0], np.rot90(pictures[1]).copy(), pictures[2][4:, -5::-1].copy()]
    films = of_pictures(pictures, encoder)
    others = {row: each.other for row, each in listed(films, "duplicate").items()}
    assert others == {3: 0, 4: 1, 5: 2}
    assert listed(films, "duplicate", rows=np.array([0]))[0].other == 3


@pytest.mark.parametrize("count", [0, 1, 2, 20])
def test_blank_films_and_few_films_are_no_trouble(count, tiny_encoder):
    films = of_pictures([np.zeros((16, 16), np.uint8)] * count, "default")
    assert check(fit_checks(films), films) == []


def test_a_small_fit_counts_the_mirror_images_that_it_will_make():
    reports = []
    fit_checks(invented(list(range(20))), progress=lambda *report: reports.append(report))
    counts = [(done, total) for done, total, stage in reports if "mirrored" in stage]
    assert counts == [(done, 20) for done in range(1, 21)]
