import numpy as np
import pytest

from features import encoder
from features.encoder.registry import DEFAULT, ENCODERS, SMALL
from features.encoder.weights import cache_folder
from features.engine import replay
from features.engine.executor import compute
from features.engine.network import ROOT, Network, NetworkError
from features.engine.plan import Plan
from features.experiments import experiments
from tests.encoders import write_encoder

PICTURE = np.random.default_rng(0).integers(0, 256, (90, 70), np.uint8)


@pytest.fixture
def both(own_encoder, monkeypatch, tmp_path):
    """A plan with a node for the default encoder, and one for a second encoder."""
    own_encoder()
    second = encoder.OnnxFile(write_encoder(tmp_path / "second.onnx", seed=1))
    monkeypatch.setitem(ENCODERS, "second", second)
    node = {"method": "encode", "picture": ROOT}
    return Plan.upto(Network({"a": node, "b": node | {"encoder": "second"}}, {}), "ab")


def test_two_encoders_serve_in_one_network(both):
    values, contexts = {ROOT: PICTURE}, both.contexts({})
    assert not np.array_equal(compute(both, "a", values), compute(both, "b", values))
    assert contexts["a"].settings == {"cells": 3}
    assert contexts["b"].name == "encode(ROOT, 3x3, second)"
    assert contexts["b"].salt == encoder.fingerprint("second") != contexts["a"].salt


def test_a_stored_context_is_computed_again_with_its_own_encoder(both, monkeypatch):
    contexts = {name: both.contexts({})[name] for name in "ab"}
    again = replay.plan_of(contexts)
    for name in contexts:
        expected = compute(both, name, {ROOT: PICTURE})
        assert np.array_equal(compute(again, name, {ROOT: PICTURE}), expected)
    monkeypatch.delitem(ENCODERS, "second")
    assert not replay.obstacle(contexts["a"])
    assert "no encoder named second" in replay.obstacle(contexts["b"])


def test_an_unknown_encoder_is_refused_with_the_choices():
    with pytest.raises(NetworkError, match="one of default, dinov2-base"):
        experiments()["best"].bind({"encoder": "resnet"})


def test_a_name_cannot_be_taken_over():
    with pytest.raises(ValueError, match="registered already"):
        encoder.register(DEFAULT, encoder.OnnxFile("other.onnx"))


def test_missing_weights_name_their_own_download():
    with pytest.raises(encoder.EncoderUnavailable, match="irma download_encoder dinov2-base"):
        encoder.fingerprint("dinov2-base")


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("best", "4bdadfb4ea2da5d3a96cc92156c391c0"),
        ("embedding", "1150415d555f935d829a13b5e2bd2eb9"),  # The first release's best.
        ("icons", "4d7b2bc517ff02a4f074ca2846cbb44c"),
        ("regions", "e4b0ca7de881006594838894a576af11"),
    ],
)
def test_plans_keep_the_keys_under_which_archives_are_prepared(name, key):
    cache_folder().mkdir(parents=True)
    (cache_folder() / f"dinov2-small-{SMALL.sha256[:16]}-1.onnx").touch()
    assert Plan.of(experiments()[name]).key == key


def test_a_bare_encoder_is_set_in_every_node_and_a_named_one_in_its_own():
    def encoders(key):
        nodes = experiments()["best"].bind({key: "dinov2-base"}).nodes
        return [nodes[name].get("encoder", "default") for name in ("tokens", "correlations")]

    assert encoders("encoder") == ["dinov2-base", "dinov2-base"]
    assert encoders("tokens.encoder") == ["dinov2-base", "default"]


@pytest.mark.parametrize("key", ["neighbours", "gamma", "ridge"])
def test_the_regressions_bare_parameters_are_those_of_the_votes(key):
    assert experiments()["best"].places(key) == [("votes", key)]
