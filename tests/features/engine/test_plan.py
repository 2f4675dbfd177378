import pickle
from itertools import product

import pytest

from features.engine.executor import Model
from features.engine.network import Network, NetworkError
from features.engine.plan import Plan
from features.experiments import experiments

NODES = {
    "icon": {"method": "scale", "picture": "ROOT"},
    "icons": {"method": "collect", "feature": "icon"},
    "distance": {"method": "euclidean", "query": "icon", "references": "icons"},
}


def plan_with(**nodes):
    return Plan.of(Network(NODES | nodes, {"distances": "distance"}))


def key_of(network, step):
    return Model(Plan.of(network)).contexts[step].key


@pytest.mark.parametrize(
    ("nodes", "culprit", "reason"),
    [
        ({"icon": {"method": "nonesuch"}}, "icon", "no method named"),
        ({"icon": {"method": "scale"}}, "icon", "not connected"),
        ({"icon": {"method": "scale", "picture": "icon"}}, "icon", "cycle"),
        ({"icon": {"method": "scale", "picture": "gone"}}, "icon", "no node named"),
        ({"icon": NODES["icon"] | {"size": 1}}, "icon", "from 4 to"),
        ({"icon": NODES["icon"] | {"colour": 1}}, "icon", "no input or parameter"),
        ({"icons": {"method": "collect", "feature": "ROOT"}}, "icons", "scale it first"),
        ({"distance": NODES["distance"] | {"references": "icon"}}, "distance", "collect"),
        ({"distance": NODES["distance"] | {"method": "idm"}}, "distance", "takes gradients"),
        (
            {
                "axes": {"method": "lda", "vectors": "icon"},
                "projected": {"method": "project", "feature": "icon", "projection": "axes"},
                "icons": {"method": "collect", "feature": "projected"},
            },
            "icons",
            "cannot depend on labels",
        ),
    ],
)
def test_a_faulty_network_names_its_node(nodes, culprit, reason):
    with pytest.raises(NetworkError, match=reason) as refusal:
        plan_with(**nodes)
    assert refusal.value.node == culprit


def test_a_network_without_a_classifier_gains_kernel_density():
    plan = plan_with()
    assert plan[plan.outputs["posteriors"]].method.name == "kernel_density"


def test_contexts_are_named_as_in_the_paper():
    contexts = Model(Plan.of(experiments()["idm"])).contexts
    assert contexts["gradients"].name == "sobel(scale(ROOT, 32x32))"


def test_networks_share_a_context_until_a_parameter_differs():
    euclidean, idm = experiments()["euclidean"], experiments()["idm"]
    assert key_of(euclidean, "icon") == key_of(idm, "icon")
    assert key_of(idm.bind({"size": "16"}), "gradients") != key_of(idm, "gradients")


def test_a_parameter_is_found_by_its_name_or_its_node():
    dahmen = experiments()["dahmen-2000"]
    bound = Plan.of(dahmen.bind({"threshold": "100", "width.variance": "pooled"}))
    assert bound["distance"].settings["threshold"] == 100
    assert bound["penalty"].settings["threshold"] == 0
    assert bound["width"].settings["variance"] == "pooled"


def test_an_ambiguous_parameter_lists_its_meanings():
    with pytest.raises(NetworkError, match=r"tall\.size, icon\.size, scaled\.size"):
        experiments()["clef-baseline"].bind({"size": 16})


def test_a_nodes_method_can_be_swapped():
    plan = Plan.of(experiments()["euclidean"].bind({"classifier": "knn", "k": "5"}))
    assert plan["classifier"].settings == {"k": 5}
    assert "width" not in plan.steps


def test_a_fit_is_part_of_the_plan_only_while_it_is_read():
    distortion = experiments()["distortion"]
    assert "costs" not in Plan.of(distortion).steps
    assert Plan.of(distortion.bind({"cost": "learned"}))["distance"].supervised


def test_a_shortlist_sleeps_in_a_small_collection():
    plan = Plan.of(experiments()["icons"])
    assert "sketch" not in plan.for_size(1000).steps
    assert "sketch" in plan.for_size(100_000).stored


def test_a_plan_reaches_another_process():
    plan = Plan.of(experiments()["icons"])
    assert pickle.loads(pickle.dumps(plan)) == plan


def test_twin_chains_with_countless_paths_share_their_contexts():
    nodes = {"a0": NODES["distance"], "b0": NODES["distance"]}
    for side, n in product("ab", range(25)):
        ports = dict.fromkeys(("first", "second", "third", "fourth"), f"{side}{n}")
        nodes[f"{side}{n + 1}"] = {"method": "combine", **ports}
    plan = plan_with(**nodes, distance={"method": "combine", "first": "a25", "second": "b25"})
    keys = {name: context.key for name, context in plan.contexts({}).items()}
    assert keys["a25"] == keys["b25"] != keys["a24"]
