"""Runs a model that ``graph.dinov2`` assembled on the kernels, which are faster than onnxruntime.

Both round to 8 bits at the same places, so tokens from either can be compared with each other.
"""

import math
import tempfile
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from features.distances import simd
from features.encoder.kernels import BLOCK, ROWS, STAGE_COUNT, TILE, run
from features.encoder.layout import HEAD_WIDTH
from features.parallel import computing, free_cores, spread

Array = NDArray[Any]
#: Part of the name of a model's file of arrays. Raise it whenever ``Model`` changes.
FORMAT = 1


class Model(NamedTuple):
    """The weights, as the kernel reads them. The linear layers follow each other in each array."""

    tokens: int
    #: Whether sums are kept in 16 bits where they fit.
    narrow: bool
    #: Pixels x channels.
    embedding: Array
    #: What is added to the embedded patches, in tiles.
    positions: Array
    #: Those of each layer's two norms, and one more that is never used.
    gains: Array
    #: Which layers' tokens are added to the result, and with what gain.
    taps: Array
    tap_gain: Array
    #: For each linear layer its inputs, its outputs, its first channel and its first block.
    linears: Array
    #: Blocks of ROWS channels: words of four weights, the sums of the words' halves, and the
    #: spread of the inputs below which no half's sum of products can pass 16 bits.
    weights: Array
    halves: Array
    bearable: Array
    #: For each channel: the sum of its weights, their unit, and its bias.
    totals: Array
    steps: Array
    biases: Array


class State(NamedTuple):
    """One pass. Most are tiles x channels x TILE, and spare lanes repeat the class token."""

    patches: Array
    tokens: Array
    #: What the next stage reads.
    given: Array
    result: Array
    #: The queries, keys and values, and their units.
    stacked: Array
    units: Array
    #: Room for each thread, at its first tile.
    scores: Array
    spreads: Array
    words: Array
    #: Stages x tiles: the range of ``given``.
    lows: Array
    highs: Array


class Unsupported(Exception):
    """The kernels cannot run this model on this processor."""


class Transformer:
    def __init__(self, path: Path, threads: int) -> None:
        if not simd.has("avx2"):
            raise Unsupported
        self.model = _kept_model(path)
        self._tiles = len(self.model.positions)
        self._grid, self._patch = map(math.isqrt, (self.model.tokens, len(self.model.embedding)))
        self.shape = 1, self._grid * self._patch, self._grid * self._patch
        self._threads = min(threads, self._tiles)

    def __call__(self, grey: NDArray[np.float32]) -> NDArray[np.float32]:
        """From grey values in 0..1 to tokens x channels, the same on any number of threads."""
        state, stages = self._start(grey), 1 + STAGE_COUNT * len(self.model.taps)
        ends = [self._tiles * part // self._threads for part in range(self._threads + 1)]
        with computing():
            done = 0
            # Beside other work it keeps to one core, and so need not wait for anyone.
            while done < stages and 1 < self._threads <= free_cores():
                spread(partial(run, self.model, state, (done, done + 1)), list(pairwise(ends)))
                done += 1
            run(self.model, state, (done, stages), (0, self._tiles))
        return state.result.swapaxes(1, 2).reshape(self._tiles * TILE, -1)[: self.model.tokens]

    def _start(self, grey: NDArray[np.float32]) -> State:
        patches = grey.reshape(2 * (self._grid, self._patch)).swapaxes(1, 2)
        patches = np.pad(patches.reshape(self._grid**2, -1), ((1, 0), (0, 0)))
        width, hidden = self.model.linears[2, :2]
        keys = self._tiles * TILE

        def room(channels: int, dtype: Any = np.float32) -> Array:
            return simd.aligned_empty((self._tiles, channels, TILE), dtype)

        lows, highs = np.zeros((2, 2 + STAGE_COUNT * len(self.model.taps), self._tiles), np.float32)
        state = State(
            patches=_tiled(patches),
            tokens=room(width),
            given=room(max(hidden, 3 * width)),
            result=room(width),
            stacked=room(3 * width // 2, np.int32),
            units=room(3 * width // HEAD_WIDTH),
            scores=room(keys + 1),
            spreads=room(max(hidden, width) // BLOCK),
            words=room(max(hidden // 4, width // 4, keys // 2), np.int32),
            lows=lows,
            highs=highs,
        )
        state.tokens[:], state.result[:] = self.model.positions, 0
        return state


def _tiled(tokens: Array) -> Array:
    lanes = np.arange(len(tokens) + -len(tokens) % TILE).reshape(-1, TILE)
    return np.ascontiguousarray(tokens[np.where(lanes < len(tokens), lanes, 0)].swapaxes(1, 2))


def _kept_model(path: Path) -> Model:
    """Rearranging the weights takes half a second, so they are kept beside their ONNX file."""
    kept = path.with_suffix(f".{FORMAT}-{ROWS}.npz")
    unusable = suppress(OSError, EOFError, ValueError, KeyError, BadZipFile)
    with unusable, kept.open("rb") as stored, np.load(stored) as arrays:
        return Model(int(arrays["tokens"]), not simd.VNNI, *(arrays[n] for n in Model._fields[2:]))
    model = _model(_constants(path))
    # The folder may be read-only.
    with suppress(OSError), tempfile.TemporaryDirectory(dir=kept.parent) as folder:
        np.savez(Path(folder, kept.name), **model._asdict())
        Path(folder, kept.name).replace(kept)
    return model


def _constants(path: Path) -> dict[str, list[list[Array]]]:
    """Each node's constant inputs, by operator. The norms that make the result are called taps."""
    from onnx import load, numpy_helper

    graph = load(path).graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    found: dict[str, list[list[Array]]] = defaultdict(list)
    for node in graph.node:
        given = [arrays[name] for name in node.input if name in arrays]
        if node.output[0] in graph.node[-1].input:
            found["taps"].append([*given, np.array(len(found["Gelu"]) - 1)])
        else:
            found[node.op_type].append(given)
    return found


def _model(found: dict[str, list[list[Array]]]) -> Model:
    positions = np.concatenate([found["Concat"][0][0][0], found["Add"][0][0]])
    matrices, steps, biases = zip(*found["DynamicQuantizeMatMul"], strict=True)
    shapes = np.array([matrix.shape for matrix in matrices])
    if (shapes % BLOCK).any():
        raise Unsupported
    sizes = np.column_stack([shapes[:, 1], shapes.prod(axis=1) // (ROWS * BLOCK)])
    gains = [gain for (gain,) in found["LayerNormalization"]]
    blocks = zip(*map(_blocks, matrices), strict=True)
    weights, halves, bearable, totals = map(np.concatenate, blocks)
    return Model(
        len(positions),
        not simd.VNNI,
        np.array(found["MatMul"][0][0], order="C"),
        _tiled(positions),
        np.array([*gains, gains[0]]),
        np.isin(np.arange(len(found["Gelu"])), [layer for _, layer in found["taps"]]),
        np.array(found["taps"][0][0]),
        np.column_stack([shapes, sizes.cumsum(axis=0) - sizes]),
        weights,
        halves,
        bearable,
        totals,
        np.concatenate(steps),
        np.concatenate(biases),
    )


def _blocks(matrix: Array) -> tuple[Array, Array, Array, Array]:
    """``weights``, ``halves``, ``bearable`` and ``totals`` of a matrix of inputs x outputs."""
    inputs, outputs = matrix.shape
    words = np.stack([matrix[byte::4] for byte in range(4)], axis=2).view(np.int32)
    weights = words.reshape(inputs // 4, -1, ROWS).swapaxes(0, 1).ravel()
    # Blocks x words x halves x bytes x channels.
    cut = matrix.reshape(inputs // BLOCK, -1, 2, 2, outputs).astype(np.int16)
    sums = cut.sum(axis=(1, 3), dtype=np.int16)
    squares = (cut * cut).sum(axis=(1, 3), dtype=np.int32).reshape(len(cut), 2, -1, ROWS)
    halves = sums.reshape(squares.shape).transpose(2, 0, 3, 1).ravel().view(np.int32)
    bearable = (2**15 - 1) ** 2 // squares.max(axis=(1, 3), initial=1).T.ravel()
    return weights, halves, bearable.astype(np.float32), sums.sum(axis=(0, 1), dtype=np.int32)
