import numpy as np
import pytest

from features.engine.executor import answer
from features.engine.network import Network
from features.engine.orientation import turn_policy
from features.engine.plan import Plan
from features.engine.values import Candidates, Distances
from features.experiments import experiments

PLAN = Plan({}, {sink: sink for sink in ("distances", "turns", "policy", "strangeness")})


def nearest_at(*distances):
    return Distances(Candidates.all(len(distances)), np.array(distances, np.float32))


@pytest.mark.parametrize(
    ("upright_cost", "turned_distance", "turned_strangeness", "turn"),
    [(1, 0.5, 0.5, 4), (1, 0.95, 0.5, 0), (1, 0.5, 2, 0), (np.inf, 0.5, 2, 4)],
)
def test_a_doubtful_turn_must_be_clearly_nearer_and_familiar(
    upright_cost, turned_distance, turned_strangeness, turn
):
    costs = np.array([upright_cost, *[np.inf] * 3, 1, *[np.inf] * 3])
    turned = {"distances": nearest_at(turned_distance), "strangeness": [turned_strangeness]}
    upright = {"distances": nearest_at(1), "policy": turn_policy(), "turns": costs}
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
    upright = {"policy": turn_policy(), "turns": costs, "strangeness": [upright_strangeness]}
    assert answer(PLAN, turned, upright, lambda: np.zeros((4, 4), np.uint8)).turn == turn


def test_the_policy_is_part_of_a_plans_key():
    icons = experiments()["icons"]
    assert Plan.of(icons.bind({"turn_margin": 2})).key != Plan.of(icons).key


def test_a_network_without_a_policy_gets_the_default_one():
    icons = experiments()["icons"]
    nodes, outputs = dict(icons.nodes), dict(icons.outputs)
    del nodes["policy"], outputs["policy"]
    assert Plan.of(Network(nodes, outputs)) == Plan.of(icons)


def test_the_margin_decides_a_close_case():
    costs = np.array([1, *[np.inf] * 3, 1, *[np.inf] * 3])
    turned = {"distances": nearest_at(0.95), "strangeness": [0]}
    upright = {"distances": nearest_at(1), "policy": turn_policy(turn_margin=1), "turns": costs}
    assert answer(PLAN, turned, upright, lambda: np.zeros((4, 4), np.uint8)).turn == 4


@pytest.mark.parametrize(("nearest", "turn"), [((0.45, 0.75), 0), ((0.45, 0.5), 4), ((0, 0.75), 4)])
def test_one_stray_negative_inverts_only_its_own_copy(nearest, turn):
    costs = np.array([1, *[np.inf] * 3, 1, *[np.inf] * 3])
    turned = {"distances": nearest_at(*nearest), "strangeness": [0]}
    policy = turn_policy(**Plan.of(experiments()["best"])["policy"].settings)
    upright = {"distances": nearest_at(0.55, 0.56), "policy": policy, "turns": costs}
    assert answer(PLAN, turned, upright, lambda: np.zeros((4, 4), np.uint8)).turn == turn
