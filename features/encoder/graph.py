"""DINOv2 (Oquab et al. 2023) as an ONNX graph, assembled from its safetensors.

``compiled`` reads its weights from this graph, and ``kernels`` restates its arithmetic.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from features.encoder.layout import HEAD_WIDTH, USUAL, Layout

Weights = Mapping[str, NDArray[np.float32]]
Floats = NDArray[np.floating[Any]]

#: Patches along each side of the input.
GRID = 16
#: Without VNNI, x86 adds pairs of uint8 x int8 products in 16 bits. 2 * 255 * 64 still fits.
LARGEST_WEIGHT = 64
CONTRIB = "com.microsoft"


def dinov2(weights: Weights, layout: Layout = USUAL, *, int8: bool = True) -> bytes:
    """A model from 1 x 1 x rows x columns grey values in 0..1 to 1 x tokens x channels.

    The tokens are the mean of the layout's layers' standardised tokens, class token first.
    """
    graph, layers = _Graph(weights, int8), layout.layers
    tokens, tapped = graph.embed("picture", layout), []
    for layer in range(max(layers)):
        tokens = graph.block(tokens, f"encoder.layer.{layer}")
        if layer + 1 in layers:
            tapped.append(graph.normalise(tokens, np.full(graph.width, 1 / len(layers))))
    return graph.serialise("picture", graph.add("Sum", *tapped))


class _Graph:
    def __init__(self, weights: Weights, int8: bool) -> None:
        self.weights, self.int8 = weights, int8
        self.width, _, self.patch, _ = self.affine("embeddings.patch_embeddings.projection")[
            0
        ].shape
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def affine(self, name: str) -> tuple[Floats, Floats]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def embed(self, picture: str, layout: Layout) -> str:
        """Patches to tokens. Three equal colours and their normalisation fold into one matrix."""
        kernel, bias = self.affine("embeddings.patch_embeddings.projection")
        mean, deviation = np.array([layout.mean, layout.deviation], np.float32)
        kernel = kernel.reshape(self.width, 3, -1) / deviation[:, None]
        bias = bias - kernel.sum(axis=2) @ mean
        positions = self.weights["embeddings.position_embeddings"][0]
        cut = self.add("Reshape", picture, [GRID, self.patch, GRID, self.patch])
        patches = self.add(
            "Reshape", self.add("Transpose", cut, perm=[0, 2, 1, 3]), [1, GRID**2, -1]
        )
        tokens = self.add("MatMul", patches, kernel.sum(axis=1).T)
        placed = self.add("Add", tokens, _resampled(positions[1:]) + bias)
        first = self.weights["embeddings.cls_token"] + positions[0]
        return self.add("Concat", first, placed, axis=1)

    def block(self, tokens: str, name: str) -> str:
        parts = [self.affine(f"{name}.attention.attention.{p}") for p in ("query", "key", "value")]
        matrix, bias = map(np.concatenate, zip(*parts, strict=True))
        stacked = self.normalised_linear(tokens, f"{name}.norm1", matrix, bias)
        split = self.add_many(3, "Split", stacked, axis=2)
        heads = self.width // HEAD_WIDTH
        mixed = self.add("MultiHeadAttention", *split, domain=CONTRIB, num_heads=heads)
        tokens = self.residual(
            tokens, mixed, f"{name}.attention.output.dense", f"{name}.layer_scale1"
        )
        hidden = self.normalised_linear(tokens, f"{name}.norm2", *self.affine(f"{name}.mlp.fc1"))
        active = self.add("Gelu", hidden, domain=CONTRIB)
        return self.residual(tokens, active, f"{name}.mlp.fc2", f"{name}.layer_scale2")

    def residual(self, tokens: str, branch: str, linear: str, layer_scale: str) -> str:
        (matrix, bias), scale = self.affine(linear), self.weights[f"{layer_scale}.lambda1"]
        return self.add("Add", tokens, self.linear(branch, matrix * scale[:, None], bias * scale))

    def normalised_linear(self, tokens: str, norm: str, matrix: Floats, bias: Floats) -> str:
        """A layer norm and a linear layer, with each channel's gain shared evenly between them.

        Both sides are rounded to a common step, so neither should carry all of the spread.
        """
        gain, shift = self.affine(norm)
        share = np.sqrt(np.abs(gain) * np.linalg.norm(matrix, axis=0) + 1e-8)
        folded = matrix * (gain / share), bias + (matrix * shift).sum(axis=1)
        return self.linear(self.normalise(tokens, share), *folded)

    def normalise(self, tokens: str, gain: Floats) -> str:
        return self.add("LayerNormalization", tokens, gain, epsilon=1e-6)

    def linear(self, tokens: str, matrix: Floats, bias: Floats) -> str:
        if not self.int8:
            return self.add("Add", self.add("MatMul", tokens, matrix.T), bias)
        steps = np.abs(matrix).max(axis=1, initial=1e-30) / LARGEST_WEIGHT
        rounded = np.rint(matrix.T / steps).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", tokens, rounded, steps, "", bias, domain=CONTRIB)

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_many(1, operator, *inputs, **attributes)[0]

    def add_many(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node, and name its outputs. An input is another node's output or a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [f"{operator}_{len(self.nodes)}_{number}" for number in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self.constants)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def serialise(self, picture: str, tokens: str) -> bytes:
        side = GRID * self.patch
        given = helper.make_tensor_value_info(picture, TensorProto.FLOAT, [1, 1, side, side])
        made = helper.make_tensor_value_info(
            tokens, TensorProto.FLOAT, [1, GRID**2 + 1, self.width]
        )
        graph = helper.make_graph(self.nodes, "dinov2", [given], [made], self.constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=9)
        return bytes(model.SerializeToString())


def _resampled(positions: Floats) -> Floats:
    """A square of position embeddings at ``GRID`` x ``GRID``, by PyTorch's bicubic rule."""
    side = round(len(positions) ** 0.5)
    centres = (np.arange(GRID)[:, None] + 0.5) * side / GRID - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    kernel = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    square = positions.reshape(side, side, -1)
    for _ in range(2):
        square = np.einsum("it,itjc->jic", kernel, square[taps.clip(0, side - 1)])
    return square.reshape(GRID**2, -1)
