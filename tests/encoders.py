"""A tiny encoder with random weights, so that tests of ``best`` need no download."""

import numpy as np
import onnx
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
    """Decoders read the environment when they start, and an experiment keeps its key."""
    decoding.decoders().close()
    decoding._pool.cache_clear()
    experiments._built_in.cache_clear()
