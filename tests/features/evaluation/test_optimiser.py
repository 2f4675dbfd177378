from functools import cache

import numpy as np
import pytest

from features.engine.batch import Batch
from features.engine.memory import Collection
from features.engine.network import NetworkError
from features.engine.plan import Plan
from features.engine.values import Labels
from features.evaluation import optimiser, scratch
from features.evaluation.evaluator import Evaluator
from features.evaluation.grid import read_grid
from features.evaluation.invariance import SHIFTS, shift_curves
from features.evaluation.judge import Judge
from features.experiments import experiments
from features.phantoms import REGIONS, phantom

BASELINE, DISTORTION = experiments()["clef-baseline"], experiments()["distortion"]


@cache
def noisy():
    """A third of the labels are random, so that the error depends on every parameter."""
    regions = [REGIONS[n % 6] for n in range(36)]
    pictures = [phantom(region, n // 6, 64).pixels for n, region in enumerate(regions)]
    regions[::3] = np.random.default_rng(0).choice(REGIONS, 12).tolist()
    images = Collection(pictures, regions)
    batch = Batch(images.store, images.images, images.images)
    return Evaluator(batch, Judge(images.labels, images.labels))


def searched(network, grid, done=0):
    store = scratch.Scratch(noisy().batch.store, lambda: None)
    found = optimiser.search(network, grid, lambda: store.evaluator(noisy()), done)
    return [count for counts in found for count in counts]


def test_a_range_includes_its_end_and_early_steps_vary_slowest():
    axes = ["variance=pooled,class", "radius=0:0.3:0.1, 2, 2.0"]
    assert read_grid(DISTORTION, axes, "", 100).axes == [
        ("radius", [0, 0.1, 0.2, 0.3, 2]),
        ("variance", ["pooled", "class"]),
    ]


def test_weights_cover_the_simplex():
    grid = read_grid(BASELINE, [], "0.05", 231)
    points = {tuple(point.values()) for point in grid.points()}
    assert len(points) == len(grid) == 231
    assert {(1, 0, 0), (0.4, 0.2, 0.4)} <= points
    assert np.allclose([sum(point) for point in points], 1)


@pytest.mark.parametrize(
    ("axes", "weights", "message"),
    [
        ([], "", "Give a parameter"),
        (["k=1:1e300"], "", "IRMA_MAX_GRID_POINTS"),
        (["k=1:50", "shift=0:4"], "", "IRMA_MAX_GRID_POINTS"),
        ([], "1e-320", "IRMA_MAX_GRID_POINTS"),
        ([], "0.05", "IRMA_MAX_GRID_POINTS"),
        ([], "0.3", "must divide 1"),
        ([], "idm=0.5", "There are: distance"),
        (["k"], "", "NAME=A,B,C"),
        (["k=5:1"], "", "goes upwards"),
        (["k=1:nan"], "", "not a number"),
        (["k=1,0"], "", "from 1 to 1000"),
        (["radius=1"], "", "not a parameter"),
        (["k=1", "classifier.k=3"], "", "twice"),
        (["first_weight=1"], "0.5", "twice"),
        (["variance=pooled"], "", "changes nothing"),
    ],
)
def test_a_bad_grid_is_refused(axes, weights, message):
    with pytest.raises(NetworkError, match=message):
        read_grid(BASELINE, axes, weights, 200)


@pytest.mark.parametrize("axis", ["k=1,4", "classifier=knn,kernel_density"])
def test_a_search_counts_the_errors_of_an_evaluation_and_resumes(axis):
    grid = read_grid(BASELINE, [axis], "0.25" if "k=" in axis else "1", 100)
    runs = [noisy().run(Plan.of(BASELINE.bind(point))) for point in grid.points()]
    expected = [int((~run.right).sum()) for run in runs]
    assert len(set(expected)) > 2
    assert searched(BASELINE, grid) == expected
    assert searched(BASELINE, grid, done=4) == expected[4:]


def test_a_point_that_cannot_run_gives_its_reason_and_never_wins():
    network = BASELINE.bind({"second_weight": 0, "third_weight": 0})
    grid = read_grid(network, ["first_weight=0,1"], "", 10)
    errors = searched(network, grid)
    assert "At least one weight" in errors[0]
    assert optimiser.winner(network, grid.points(), errors) == 1


def test_a_tie_goes_to_the_point_nearest_to_the_baseline():
    points = [{"radius": radius} for radius in (0.0, 0.5, 1.0, 2.0)]
    assert optimiser.winner(DISTORTION, points, [3, 3, 4, 3]) == 1


def test_scratch_forgets_the_matrix_that_it_used_longest_ago(monkeypatch):
    images, made = noisy().batch.samples, []
    monkeypatch.setattr(scratch, "BUDGET", 2 * 4 * len(images) ** 2)
    store = scratch.Scratch(noisy().batch.store, lambda: None)
    for radius in (0, 1, 0, 2, 0, 1):
        context = Plan.of(DISTORTION.bind({"radius": radius})).contexts({})["distance"]
        store.matrix(context, images, images, lambda r=radius: made.append(r) or [])
    assert made == [0, 1, 2, 1]


def test_a_half_keeps_each_patient_together():
    pictures = [np.full((4, 4), n, np.uint8) for n in range(40)]
    images = Collection(pictures, patients=[f"p{n // 4}" for n in range(40)]).images
    first, second = (optimiser.half(images, seed).reshape(10, 4) for seed in (0, 1))
    assert sorted(first.sum(axis=1)) == [0] * 5 + [4] * 5
    assert (first != second).any()


def test_distortion_absorbs_shifts_up_to_its_radius():
    icons = np.random.default_rng(0).integers(0, 256, (4, 32, 32), np.uint8)
    curves = shift_curves(icons, Labels.of(["a", "a", "b", "b"]))
    free = {
        name: [shift for shift, own in zip(SHIFTS, curve["own"], strict=True) if own < 1]
        for name, curve in curves.items()
    }
    assert list(free.values()) == [[0], [0], [-1, 0, 1], [-2, -1, 0, 1, 2]]
    assert min(min(curve["competing"]) for curve in curves.values()) > 0
