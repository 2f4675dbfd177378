from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from benchmarks import regions_cases as cases
from features import feedback
from features.engine.executor import Answer, compute
from features.engine.memory import Collection
from features.engine.network import BOX, CANDIDATES, ROOT
from features.engine.plan import Plan
from features.engine.types import WHOLE
from features.engine.values import Candidates, Labels, Posteriors, References, Sample
from features.experiments import experiments
from features.phantoms import phantom
from features.regions import blobs
from features.regions.alignment import warp
from features.regions.boxes import centres, frame, pool, unit
from features.regions.registration import choose_prototypes, in_contrast_of, register, register_to
from features.regions.ribs import rib_ridges
from features.regions.selection import place_scatter, select_features
from features.regions.windows import best_windows, template_of

SEEDS = st.integers(0, 2**32)
PLAIN = {"mean": np.zeros((12, 12, 64), np.float32), "axes": np.eye(64, 55, dtype=np.float32)}


def posteriors(**shares):
    probabilities = np.array([*shares.values()])
    return Posteriors(tuple(shares), probabilities, np.argsort(-probabilities))


@pytest.fixture
def ask(with_encoder):
    with_encoder()

    def ask(collection, picture, box=WHOLE, **changes):
        plan = Plan.of(experiments()["regions"].bind(changes))
        own = {
            ROOT: picture,
            BOX: np.array(box),
            CANDIDATES: Candidates.all(len(collection.images)),
        }
        return Answer(plan, collection.shared(plan) | own)

    return ask


@settings(max_examples=10)
@given(SEEDS)
def test_the_warp_is_bilinear_interpolation(seed):
    random = np.random.default_rng(seed)
    picture, pose = random.random((9, 9)), random.uniform(-1, 1, 4)
    own, other = frame(random.uniform(-1, 1, (2, 1)))
    y, x = ((np.indices((5, 5)) + 0.5) / 5 - 0.5) * own[::-1, None, None]
    at = (x + 1j * y) * complex(*pose[:2]) + complex(*pose[2:])
    points = [at.imag / other[1] * 9 + 4, at.real / other[0] * 9 + 4]
    expected = map_coordinates(picture, points, order=1, mode="nearest")
    assert warp(picture, other, pose, own, 5) == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize("region", ["chest", "limbs", "skull", "abdomen"])
def test_registration_recovers_a_known_motion_in_another_contrast(region):
    picture = phantom(region, 0, 128).pixels
    changed, pose = cases.moved(picture, 1)
    found = register_to(*cases.icon(picture), *cases.icon(changed))
    assert cases.miss(found.pose, pose, picture) < 0.02
    assert found.distance < replace(found, picture=cases.icon(changed)[0]).distance / 2


def test_contrast_registration_undoes_any_rising_curve():
    prototype = np.array([[10, 20], [200, 30]], np.uint8)
    assert (in_contrast_of(prototype, np.array([[1, 5], [7, 6]], np.uint8)) == prototype).all()


def test_the_prototype_is_the_typical_image_and_each_likely_one_is_used():
    a, b = np.random.default_rng(0).integers(0, 128, (2, 8, 8), np.uint8)
    pictures, aspects = Sample([2 * a, a + b, 2 * b, a, b]), Sample(np.zeros((5, 1), np.float32))
    fit = choose_prototypes(pictures, aspects, pictures, Labels.of("xxxyz"))
    assert (fit["pictures"] == [a + b, a, b]).all()
    found = register(a, aspects[0], posteriors(x=0.3, y=0.6, z=0.1), fit).found
    assert list(found) == ["y", "x"]
    assert found["y"][1].distance == 0


def test_ribs_are_sought_in_chests_only():
    picture = np.zeros((16, 16), np.uint8)
    picture[4], picture[10:, 8] = 200, 200
    [ridges] = rib_ridges(picture, posteriors(thorax=0.8, hand=0.2))
    assert ridges[4].min() > 0
    assert not ridges[13:].any()
    assert len(rib_ridges(picture, posteriors(thorax=0.2, hand=0.8))) == 0


def test_selection_follows_the_category_and_the_box():
    patches = np.random.default_rng(0).normal(0, 4, (40, 12, 12, 64))
    patches[:20, :6, :, 1] += 20
    patches[20:, :6, :, 2] += 20
    scatter = place_scatter(Sample(patches), PLAIN, Labels.of("a" * 20 + "b" * 20))

    def first(query, box, **shares):
        return abs(select_features(query, box, posteriors(**shares), PLAIN, scatter)[:, 0]).argmax()

    assert first(patches[0], WHOLE, a=1.0, b=0.0) == 1
    assert first(patches[0], WHOLE, b=1.0, new=0.0) == 2
    patches[0, 9:, 9:, 7] += 100
    assert first(patches[0], np.array([0.75, 0.75, 1, 1]), a=1.0, b=0.0) == 7


def test_blobs_are_the_regions_with_their_parents_and_neighbours():
    patches = np.zeros((12, 12, 64), np.int8)
    for stripe in range(3):
        patches[:, 4 * stripe : 4 * stripe + 4, stripe] = 100
    rows = blobs.blobs(patches, PLAIN)
    found = blobs.read_blobs(rows)
    left, middle, right = sorted(found[1:4], key=lambda blob: blob.x)
    assert middle.box == pytest.approx([0.5 - 3**-1.5, 0, 0.5 + 3**-1.5, 1], abs=0.01)
    assert left.neighbours == right.neighbours == [middle.number]
    assert rows[right.number, blobs.HEADER :].tolist() == [0, 0, 127] + [0] * 52
    for blob in found[4:12]:
        assert blob.parent == (left, middle, right)[int(3 * blob.x)].number


@settings(max_examples=10)
@given(SEEDS)
def test_the_shortlist_has_the_references_with_the_closest_blobs(seed):
    random = np.random.default_rng(seed)
    patches = random.integers(-127, 128, (12, 12, 64), np.int8)
    references = random.integers(-30, 30, (20, 32, 64), np.int8)
    means = [patches.mean((0, 1)), *patches.reshape(2, 6, 2, 6, 64).mean((1, 3)).reshape(4, 64)]
    parts = np.rint(127 * unit(np.array(means)[:, :55]))
    closeness = (references[..., blobs.HEADER :] @ parts.T).max(axis=1).sum(axis=1)
    kept = blobs.blob_shortlist(
        patches, WHOLE, PLAIN, References.of(references), Candidates.all(20), keep=5
    )
    assert kept.rows[: len(kept)].tolist() == sorted(np.argsort(-closeness)[:5])


@settings(max_examples=10)
@given(SEEDS)
def test_a_window_costs_its_cosine_and_its_distance(seed):
    random = np.random.default_rng(seed)
    grid, expected = random.normal(size=(12, 12, 5)), random.random(2)
    template = template_of(random.normal(size=(12, 12, 5)), WHOLE)
    shapes = random.uniform(0.1, 1.2, (1, 2, 2))
    [box], [cost] = best_windows(template, grid[None], shapes, expected, np.array([0.7]))
    cosine = unit(pool(grid, box, 3).ravel()) @ template.ravel()
    assert cost == pytest.approx(1 - cosine + 0.7 * np.square(centres(box) - expected).sum(), 1e-3)


def test_rows_that_the_shortlist_left_out_are_matched_on_the_same_terms(ask):
    drawn = [phantom(region, seed, 96) for region in ("chest", "limbs") for seed in range(6)]
    collection = Collection([p.pixels for p in drawn], [p.code for p in drawn])
    query = phantom("chest", 20, 96).pixels, [0.6, 0.2, 0.9, 0.7]
    whole, short = ask(collection, *query), ask(collection, *query, **{"shortlist.keep": 3})
    limbs = np.arange(12) >= 6
    rows, distances = feedback.narrowed(short, limbs, 6).nearest()
    assert distances == pytest.approx(whole.distances.values[rows], 1e-4)
    assert feedback.boxes_at(short, [7, 9]) == feedback.boxes_at(whole, [7, 9])


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (50, 50)])
@pytest.mark.parametrize("labels", [None, ["chest"]])
def test_blank_pictures_and_one_image_are_enough(ask, shape, labels):
    blank = np.zeros(shape, np.uint8)
    found = ask(Collection([blank], labels), blank, [0.98, 0.98, 1, 1])
    assert np.isfinite(found.distances.values).all()
    left, top, right, bottom = found.matches.boxes[0]
    assert 0 <= left < right <= 1
    assert 0 <= top < bottom <= 1
    assert np.isfinite(compute(found.plan, "usual", found.values)).all()


def test_icon_that_is_not_square_is_not_read_beyond_its_rows():
    with pytest.raises(ValueError, match="Only square icons"):
        warp(np.zeros((64, 16)), np.ones(2), np.array([1.0, 0, 0, 0]), np.ones(2), 8)
