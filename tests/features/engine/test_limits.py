"""A network is drawn by a user, and its queries run in the web process."""

import numpy as np
import pytest

from features import deadline
from features.classifiers.ridge import local_ridge
from features.distances.distortion import distortion
from features.engine.memory import Collection
from features.engine.methods import catalogue
from features.engine.network import Network
from features.engine.values import Candidates, Distances, Labels, References
from features.explanation.shares import for_reference, shares
from features.parallel import spread

LARGEST_ICON = np.zeros((320, 320), np.uint8)


def copies(count):
    return References(LARGEST_ICON[None], np.zeros(count, np.intp))


def test_every_number_that_a_method_takes_is_bounded():
    parameters = [(m.name, p) for m in catalogue().values() for p in m.parameters.values()]
    numbers = {
        (name, p.name): p.range or p.choices for name, p in parameters if p.type in (int, float)
    }
    assert ("scale", "size") in numbers
    assert [name for name, bounds in numbers.items() if not bounds] == []


def test_a_scan_of_minutes_stops_at_the_deadline():
    with deadline.within(0.2), pytest.raises(deadline.OutOfTime):
        distortion(LARGEST_ICON, copies(100_000), Candidates.all(100_000), radius=7.5)


def test_the_deadline_holds_in_other_threads_and_ends_with_its_block():
    with deadline.within(100):
        left = spread(deadline.carried(lambda _: deadline.seconds_left()), range(9))
    assert max(left) < 101
    with deadline.within(0), pytest.raises(deadline.OutOfTime):
        spread(deadline.carried(abs), range(9))
    assert spread(lambda _: deadline.seconds_left(), range(9)) == [np.inf] * 9


def test_a_regression_on_too_many_values_is_refused():
    distances = Distances(Candidates.all(2), np.ones(2, np.float32))
    with pytest.raises(ValueError, match="Take fewer neighbours"):
        local_ridge(LARGEST_ICON, copies(2), distances, Labels.of("ab"), neighbours=1024)


def test_a_distance_is_explained_although_its_paths_double_at_each_node():
    nodes = {
        "icon": {"method": "scale", "picture": "ROOT"},
        "icons": {"method": "collect", "feature": "icon"},
        "d0": {"method": "euclidean", "query": "icon", "references": "icons"},
    }
    for n in range(60):
        nodes[f"d{n + 1}"] = {"method": "combine", "first": f"d{n}", "second": f"d{n}"}
    query, *pictures = np.random.default_rng(0).integers(0, 256, (4, 32, 32), np.uint8)
    found = Collection(pictures).searcher(Network(nodes, {"distances": "d60"}))(query)

    [part] = shares(for_reference(found, 0))
    assert (part.step.name, part.share) == ("d0", pytest.approx(1))
