import subprocess
import sys

import numpy as np
import pytest

from features.engine.executor import turned
from features.engine.memory import Collection
from features.experiments import experiments
from features.phantoms import REGIONS, phantom

DRAWN = [(region, seed) for region in REGIONS for seed in range(8)]
PICTURES = [phantom(region, seed, side=96).pixels for region, seed in DRAWN]
LABELS = [region for region, _ in DRAWN]
QUERY = phantom("chest", 100, side=96).pixels
PAPERS = ["euclidean", "tangent", "distortion", "distorted-tangent", "dahmen-2000", "idm", "icons"]


@pytest.fixture(scope="module")
def phantoms():
    return Collection(PICTURES, LABELS)


@pytest.mark.parametrize("name", PAPERS)
def test_each_experiment_recognises_a_chest(phantoms, name):
    found = phantoms.searcher(experiments()[name])(QUERY)
    assert LABELS[found.distances.nearest(1)[0][0]] == "chest"
    assert found.posteriors.ranked()[0][0] == "chest"
    assert found.posteriors.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", PAPERS)
@pytest.mark.parametrize("labels", [None, ["skull"]])
def test_one_image_is_enough(name, labels):
    found = Collection(PICTURES[:1], labels).searcher(experiments()[name])(QUERY)
    assert found.distances.nearest()[0].tolist() == [0]
    assert found.posteriors.ranked() == ([("skull", 1)] if labels else [])


def test_learned_costs_run_through_the_engine(phantoms):
    search = phantoms.searcher(experiments()["distortion"].bind({"cost": "learned"}))
    assert search(QUERY).posteriors.ranked()[0][0] == "chest"


def test_a_picture_is_not_its_own_neighbour(phantoms):
    found = phantoms.searcher(experiments()["euclidean"])(PICTURES[3])
    assert sorted(found.distances.nearest()[0]) == [*range(3), *range(4, len(PICTURES))]


@pytest.mark.parametrize("turn", range(1, 8))
def test_a_turned_film_finds_the_same_neighbours(phantoms, turn):
    search = phantoms.searcher(experiments()["icons"])
    found = search(turned(QUERY, turn))
    assert np.array_equal(turned(turned(QUERY, turn), found.turn), QUERY)
    assert np.array_equal(found.distances.nearest(5)[0], search(QUERY).distances.nearest(5)[0])


def test_a_shortlist_keeps_the_nearest_and_their_distances(phantoms):
    idm = experiments()["idm"]
    exhaustive = phantoms.searcher(idm)(QUERY).distances
    shortlisted = phantoms.searcher(idm.bind({"keep": 16, "above": 0}))(QUERY).distances
    assert len(shortlisted.candidates) == 16
    assert np.array_equal(shortlisted.nearest(3), exhaustive.nearest(3))
    assert shortlisted.mean() == pytest.approx(exhaustive.mean(), rel=0.05)


def test_the_library_needs_no_django():
    program = "import sys, features.builtin, features.engine.memory; print('django' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
