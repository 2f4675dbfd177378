"""Compare the assembled encoder with the `transformers` implementation of DINOv2-small.

PyTorch is no dependency of IRMA, so run this in an environment of its own:

    pip install . torch transformers
    python scripts/compare_encoder.py [PICTURE...]

Without pictures it uses phantoms. It exits with 1 if the tokens differ too much.
"""

import sys
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file
from transformers import AutoModel

from features.encoder.colours import IMAGENET_DEVIATION, IMAGENET_MEAN
from features.encoder.graph import dinov2
from features.encoder.layout import LAYERS, Layout
from features.encoder.registry import SMALL
from features.encoder.session import Encoder
from features.engine.types import Picture
from features.phantoms import REGIONS, phantom

#: A name, the layers, whether it is int8, and the least mean cosine that passes.
VARIANTS = (
    ("float32, last layer", (12,), False, 0.9999),
    ("float32, IRMA's layers", LAYERS, False, 0.9999),
    ("int8, IRMA's layers", LAYERS, True, 0.98),
)


def expected(model: torch.nn.Module, picture: Picture, layers: Sequence[int]) -> np.ndarray:
    """The mean of the layers' standardised patch tokens."""
    grey = np.asarray(Image.fromarray(picture).resize((224, 224), Image.Resampling.BICUBIC)) / 255
    colours = (grey - IMAGENET_MEAN[:, None, None]) / IMAGENET_DEVIATION[:, None, None]
    with torch.no_grad():
        hidden = model(torch.tensor(colours[None]).float(), output_hidden_states=True).hidden_states
    tokens = torch.cat([hidden[layer][:, 1:] for layer in layers])
    return torch.layer_norm(tokens, tokens.shape[-1:], eps=1e-6).mean(dim=0).numpy()


def main(paths: Sequence[str]) -> int:
    pictures = [np.asarray(Image.open(path).convert("L")) for path in paths]
    pictures = pictures or [phantom(region, 0).pixels for region in REGIONS]
    theirs = AutoModel.from_pretrained(SMALL.repository, revision=SMALL.revision).eval()
    tensors, failed = load_file(SMALL.obtain(None)), False
    for name, layers, int8, limit in VARIANTS:
        ours = Encoder(dinov2(tensors, Layout(layers), int8=int8), threads=1)
        wanted = np.concatenate([expected(theirs, picture, layers) for picture in pictures])
        found = np.array([ours(picture) for picture in pictures]).reshape(wanted.shape)
        cosines = torch.cosine_similarity(torch.tensor(wanted), torch.tensor(found))
        print(f"{name}: mean cosine {cosines.mean():.6f}, least {cosines.min():.6f}")
        failed |= bool(cosines.mean() < limit)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
