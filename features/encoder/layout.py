"""Whether a checkpoint has DINOv2's layout, and how its graph is to be assembled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.encoder.colours import IMAGENET_DEVIATION, IMAGENET_MEAN
from features.encoder.weights import EncoderUnavailable

#: The layers whose tokens are averaged. Later ones care less about view and side, and are not run.
LAYERS = (5, 6, 7, 8)
HEAD_WIDTH = 64
#: The entries of config.json that the graph takes for granted. They are also the defaults.
ASSUMED = {
    "use_swiglu_ffn": False,
    "hidden_act": "gelu",
    "qkv_bias": True,
    "num_channels": 3,
    "layer_norm_eps": 1e-6,
}


class OtherLayout(EncoderUnavailable):
    def __init__(self, repository: str, reason: str) -> None:
        super().__init__(f"{repository} does not have DINOv2's layout: {reason}.")


@dataclass(frozen=True)
class Layout:
    """What differs between checkpoints besides their weights."""

    layers: Sequence[int] = LAYERS
    #: The normalisation of red, green and blue that it was trained with.
    mean: Sequence[float] = tuple(IMAGENET_MEAN.tolist())
    deviation: Sequence[float] = tuple(IMAGENET_DEVIATION.tolist())

    @classmethod
    def read(
        cls, repository: str, config: Mapping[str, Any], preprocessor: Mapping[str, Any]
    ) -> "Layout":
        """From config.json and preprocessor_config.json. Raises OtherLayout."""
        if (kind := config.get("model_type")) != "dinov2":
            raise OtherLayout(repository, f"its model type is {kind or 'not given'}")
        for key, assumed in ASSUMED.items():
            if config.get(key, assumed) != assumed:
                raise OtherLayout(repository, f"its {key} is {config[key]}, not {assumed}")
        if not preprocessor.get("do_normalize", True):
            preprocessor = {"image_mean": 0, "image_std": 1}
        try:
            depth = int(config.get("num_hidden_layers", 12))
            head = config.get("hidden_size", 768) / config.get("num_attention_heads", 12)
            mean, deviation = (
                np.broadcast_to(np.array(preprocessor.get(key, usual), np.float32), 3)
                for key, usual in (("image_mean", cls.mean), ("image_std", cls.deviation))
            )
        except (TypeError, ValueError, ArithmeticError):
            raise OtherLayout(repository, "its settings cannot be read") from None
        if head != HEAD_WIDTH:
            raise OtherLayout(repository, f"its heads have {head:g} channels, not {HEAD_WIDTH}")
        if not 2 <= depth <= 64:
            raise OtherLayout(repository, f"it has {depth} layers")
        if not (np.isfinite([mean, deviation]).all() and (deviation > 0).all()):
            raise OtherLayout(repository, "its normalisation cannot be applied")
        # The middle third of twelve layers is LAYERS.
        layers = tuple(range(depth // 3 + 1, 2 * depth // 3 + 1))
        return cls(layers, tuple(mean.tolist()), tuple(deviation.tolist()))

    def weights(self, repository: str, path: Path) -> dict[str, NDArray[np.float32]]:
        """The tensors that the graph reads from a safetensors file. Raises OtherLayout."""
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            # A model with a classifier keeps the encoder's tensors under this prefix.
            stored = {name.removeprefix("dinov2."): t for name, t in load_file(path).items()}
            shapes = self._shapes(stored)
            found = {name: stored[name].astype(np.float32, copy=False) for name in shapes}
        except KeyError as error:
            raise OtherLayout(repository, f"it has no tensor {error.args[0]}") from None
        except (SafetensorError, TypeError, IndexError) as error:
            raise OtherLayout(repository, f"its tensors cannot be read ({error})") from None
        for name, tensor in found.items():
            if tensor.shape != shapes[name] or not np.isfinite(tensor).all():
                raise OtherLayout(repository, f"its tensor {name} does not fit")
        return found

    def _shapes(self, stored: Mapping[str, NDArray[Any]]) -> dict[str, tuple[int, ...]]:
        projection, positions = "patch_embeddings.projection", "embeddings.position_embeddings"
        kernel = stored[f"embeddings.{projection}.weight"].shape
        width, patch = kernel[0] // HEAD_WIDTH * HEAD_WIDTH, kernel[-1]
        hidden = len(stored["encoder.layer.0.mlp.fc1.weight"])
        side = math.isqrt(max(stored[positions].shape[1] - 1, 1))
        plain: dict[str, tuple[int, ...]] = {
            "embeddings.cls_token": (1, 1, width),
            positions: (1, 1 + side**2, width),
        }
        affine: dict[str, tuple[int, ...]] = {f"embeddings.{projection}": (width, 3, patch, patch)}
        for layer in (f"encoder.layer.{number}" for number in range(max(self.layers))):
            for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
                affine[f"{layer}.attention.{part}"] = width, width
            affine |= {f"{layer}.mlp.fc1": (hidden, width), f"{layer}.mlp.fc2": (width, hidden)}
            for number in 1, 2:
                affine[f"{layer}.norm{number}"] = (width,)
                plain[f"{layer}.layer_scale{number}.lambda1"] = (width,)
        for name, shape in affine.items():
            plain |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return plain


#: That of DINOv2-small and DINOv2-base.
USUAL = Layout()
