import numpy as np
import pytest

from features.engine.executor import answer
from features.engine.plan import Plan
from features.engine.values import Candidates, Distances

PLAN = Plan({}, {sink: sink for sink in ("distances", "turns", "strangeness")})


def nearest_at(distance):
    return Distances(Candidates.all(1), np.array([distance], np.float32))


@pytest.mark.parametrize(
    ("upright_cost", "turned_distance", "turned_strangeness", "turn"),
    [(1, 0.5, 0.5, 4), (1, 0.95, 0.5, 0), (1, 0.5, 2, 0), (np.inf, 0.5, 2, 4)],
)
def test_a_doubtful_turn_must_be_clearly_nearer_and_familiar(
    upright_cost, turned_distance, turned_strangeness, turn
):
    costs = np.array([upright_cost, *[np.inf] * 3, 1, *[np.inf] * 3])
    turned = {"distances": nearest_at(turned_distance), "strangeness": [turned_strangeness]}
    upright = {"distances": nearest_at(1), "turns": costs}
    assert answer(PLAN, turned, upright, lambda: np.zeros((4, 4), np.uint8)).turn == turn


@pytest.mark.parametrize(
    ("upright_cost", "upright_strangeness", "turned_strangeness", "turn"),
    [(1, 0.9, 0.5, 4), (1, 0.6, 0.5, 0), (np.inf, 0.5, 2, 0), (np.inf, 3, 2, 4)],
)
def test_the_less_strange_way_up_is_preferred(
    upright_cost, upright_strangeness, turned_strangeness, turn
):
    costs = np.array([upright_cost, *[np.inf] * 3, 1, *[np.inf] * 3])
    turned = {"distances": nearest_at(1), "strangeness": [turned_strangeness]}
    upright = {"turns": costs, "strangeness": [upright_strangeness]}
    assert answer(PLAN, turned, upright, lambda: np.zeros((4, 4), np.uint8)).turn == turn
