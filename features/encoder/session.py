"""Runs an encoder's ONNX model on one picture."""

import math
import os
import threading
import weakref
from collections import deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.encoder.colours import IMAGENET_DEVIATION, IMAGENET_MEAN
from features.encoder.registry import DEFAULT, Dinov2, HubModel, source_of
from features.encoder.resizing import resized
from features.encoder.weights import EncoderUnavailable, Progress
from features.engine.types import Picture
from features.parallel import cores

#: The input's channels, rows and columns, where the model leaves them open.
USUAL_INPUT = 3, 224, 224
#: The most encoders that a process keeps in memory.
LOADED = 4
#: How many passes a thread remembers. A search may try several turns before it chooses one.
PASSES = 4

_loading = threading.Lock()


class _OnnxRuntime:
    """Runs any model, on any processor."""

    def __init__(self, model: Path | bytes, threads: int) -> None:
        # Otherwise onnxruntime reports to its makers. It reads this when it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Waiting threads sleep, and leave their cores to other queries.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        given = self._session.get_inputs()
        if len(given) != 1 or len(given[0].shape) != 4:
            raise ValueError("It must have one input, of 1 x channels x rows x columns.")
        self._input, self._output = given[0].name, self._session.get_outputs()[0].name
        self.shape = tuple(
            size if isinstance(size, int) else usual
            for size, usual in zip(given[0].shape[1:], USUAL_INPUT, strict=True)
        )

    def __call__(self, grey: NDArray[np.float32]) -> NDArray[Any]:
        return np.asarray(self._session.run([self._output], {self._input: grey})[0][0])


def _runtime(model: Path | bytes, threads: int, assembled: bool) -> Any:
    if assembled and isinstance(model, Path):
        from features.encoder.compiled import Transformer, Unsupported

        with suppress(Unsupported):
            return Transformer(model, threads)
    return _OnnxRuntime(model, threads)


class Encoder:
    """A loaded model. It sees one picture at a time, so no picture's tokens depend on another.

    ``assembled`` says that it comes from ``graph.dinov2``, so that the kernels can run it.
    """

    def __init__(self, model: Path | bytes, threads: int, assembled: bool = False) -> None:
        self._run = _runtime(model, threads, assembled)
        self._recent = threading.local()
        self.channels, self.rows, self.columns = self._run.shape

    def __call__(self, picture: Picture) -> NDArray[np.float32]:
        """The tokens of the whole picture, uncropped: rows x columns x channels."""
        grey = resized(picture, self.rows, self.columns).astype(np.float32, "C")[None, None] / 255
        if self.channels == 3:
            grey = (grey - IMAGENET_MEAN[:, None, None]) / IMAGENET_DEVIATION[:, None, None]
        tokens = _as_grid(self._run(grey))
        if not np.isfinite(tokens).all():
            raise ValueError("The encoder's output holds values that are not finite.")
        return tokens.astype(np.float32, copy=False)

    def tokens_for(self, reader: str, picture: Picture) -> NDArray[np.float32]:
        """The same, in one pass for several methods that each read a picture once."""
        passes = vars(self._recent).setdefault("passes", deque(maxlen=PASSES))
        for seen, readers, tokens in reversed(passes):
            if seen() is picture:
                if reader in readers:  # The caller may have changed the picture since.
                    break
                readers.add(reader)
                return np.asarray(tokens)
        tokens = self(picture)
        passes.append((weakref.ref(picture), {reader}, tokens))
        return tokens


def fetch(progress: Progress | None = None, encoder: str = DEFAULT) -> None:
    """Download and assemble what is missing, and load it. Raises ``EncoderUnavailable``.

    ``progress`` is called with the bytes downloaded and the bytes in all.
    """
    source_of(encoder).fetch(progress)
    load(encoder)


def load(encoder: str = DEFAULT) -> Encoder:
    """This process's session of an encoder. Raises ``EncoderUnavailable``."""
    source = source_of(encoder)
    threads = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else cores()
    assembled = isinstance(source, Dinov2 | HubModel)
    with _loading:
        return _load(source.model_file(), source.fingerprint(), threads, assembled, os.getpid())


@lru_cache(maxsize=LOADED)
def _load(path: Path, weights: str, threads: int, assembled: bool, process: int) -> Encoder:
    """Loads again for other weights, and in a forked process, where the threads are gone."""
    try:
        loaded = Encoder(path, threads, assembled)
        loaded(np.zeros((1, 1), np.uint8))
    except Exception as error:  # onnxruntime's errors share no base class.
        raise EncoderUnavailable(
            f"{path} cannot be used as the encoder. Replace or delete it. {error}"
        ) from error
    return loaded


def _as_grid(output: NDArray[Any]) -> NDArray[Any]:
    """A feature map, a square of tokens after any class tokens, or one vector, as a grid."""
    if output.ndim == 3:
        return output.transpose(1, 2, 0)
    if output.ndim not in (1, 2):
        raise ValueError("Its first output must have two, three or four axes.")
    tokens = np.atleast_2d(output)
    side = math.isqrt(len(tokens))
    return tokens[-side * side :].reshape(side, side, -1)
