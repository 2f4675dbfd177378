"""A tiny encoder with random weights, so that tests of ``best`` need no download."""

import os
from functools import lru_cache, partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from retrieval.archive import decoding
from retrieval.pipeline import experiments


def write_encoder(path, *, channels=1, output="map", seed=0):
    """Write a one-layer model for IRMA_ENCODER_ONNX. Its output is a map, tokens or a vector."""
    random = np.random.default_rng(seed)
    constants = {
        "kernel": random.normal(0, 0.2, (32, channels, 8, 8)).astype(np.float32),
        "bias": random.normal(0, 0.5, 32).astype(np.float32),
        "flat": np.array([1, 32, -1]),
        "first": np.full((1, 1, 32), 100, np.float32),
    }
    node = helper.make_node
    nodes = [
        node("Conv", ["picture", "kernel", "bias"], ["sums"], strides=[8, 8]),
        node("Tanh", ["sums"], ["map"]),
        node("Reshape", ["map", "flat"], ["columns"]),
        node("Transpose", ["columns"], ["patches"], perm=[0, 2, 1]),
        node("Concat", ["first", "patches"], ["tokens"], axis=1),
        node("ReduceMean", ["patches"], ["vector"], axes=[1], keepdims=0),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("picture", TensorProto.FLOAT, ["n", channels, 64, 64])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    operators = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=operators, ir_version=9), path)
    return path


def forget_the_encoder():
    """An experiment keeps its key."""
    experiments._built_in.cache_clear()


@pytest.fixture(scope="session", autouse=True)
def decoders_by_encoder():
    """Decoders read the environment only at their slow start, so each setting keeps its own."""
    start = decoding._pool.__wrapped__
    pool = lru_cache(3)(lambda process, *environment: start(process))
    names = "IRMA_ENCODER", "IRMA_ENCODER_ONNX", "IRMA_ENCODER_DIR", "IRMA_CACHE_DIR"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_pool", lambda process: pool(process, *map(os.getenv, names)))
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return str(write_encoder(tmp_path_factory.mktemp("encoder") / "tiny.onnx"))


def switch_on(patch, model):
    patch.delenv("IRMA_ENCODER")
    patch.setenv("IRMA_ENCODER_ONNX", model)
    forget_the_encoder()


@pytest.fixture(scope="module")
def tiny_encoder(tiny_model):
    with pytest.MonkeyPatch.context() as patch:
        switch_on(patch, tiny_model)
        yield
    forget_the_encoder()


@pytest.fixture
def with_encoder(monkeypatch, tiny_model):
    """``with_encoder()`` switches the tiny encoder on for the rest of the test."""
    yield partial(switch_on, monkeypatch, tiny_model)
    forget_the_encoder()
