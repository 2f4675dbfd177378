"""What the findings' models read of a picture: the encoder's patch tokens and their covariance."""

from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.encoder import TOKENS, UNIT, to_int8
from features.descriptors.icons import check_picture
from features.encoder.registry import DEFAULT, EncoderName, fingerprint
from features.encoder.session import load
from features.engine.methods import method
from features.engine.types import VECTOR, FeatureType, Picture

Floats = NDArray[np.float32]
Texture = Annotated[
    NDArray[np.int8], FeatureType("texture", "The upper triangle of a covariance.", VECTOR)
]
Grid = Annotated[
    NDArray[np.int8], FeatureType("grid", "A token for each of an encoder's patches.", TOKENS)
]

#: The number of directions among the tokens' channels whose covariance is kept.
DIRECTIONS = 128
#: The weight of the outermost patches, which hold lettering and the film's edge.
EDGE = 0.25
#: What the mean variance becomes in int8.
VARIANCE = 40


@method(fingerprint=fingerprint)
def token_texture(picture: Picture, *, encoder: EncoderName = DEFAULT) -> Texture:
    """The covariance of the encoder's patch tokens along 128 fixed directions.

    It tells which kinds of patch a picture has, wherever they are.
    """
    check_picture(picture)
    return texture_of(load(encoder).tokens_for("token_texture", picture))


@method(fingerprint=fingerprint)
def token_grid(picture: Picture, *, encoder: EncoderName = DEFAULT) -> Grid:
    """The encoder's token for each patch."""
    check_picture(picture)
    tokens = load(encoder).tokens_for("token_grid", picture)
    return to_int8(tokens * (UNIT / (np.sqrt(np.square(tokens).mean()) or 1)))


def texture_of(tokens: NDArray[Any], weights: Floats | None = None) -> Texture:
    """``tokens`` is rows x columns x channels, and ``weights`` has a value for each patch."""
    if weights is None:
        edges = np.ones(tokens.shape[:2], np.float32)
        edges[[0, -1]] *= EDGE
        edges[:, [0, -1]] *= EDGE
        weights = edges.ravel()
    # In double precision, the order in which BLAS adds does not show after the rounding.
    projected = centred(tokens) @ _directions(tokens.shape[-1]) * np.sqrt(weights)[:, None]
    covariance = projected.T @ projected
    upper = covariance[~np.tri(len(covariance), k=-1, dtype=bool)]
    return to_int8(upper * (VARIANCE / (covariance.diagonal().mean() or 1)))


def centred(tokens: NDArray[Any]) -> Floats:
    """A row for each patch: its token less the picture's mean token."""
    rows = tokens.reshape(-1, tokens.shape[-1]).astype(np.float32)
    return np.asarray(rows - rows.mean(axis=0))


@cache
def _directions(channels: int) -> NDArray[np.float64]:
    """Cosines across the channels. Their order means nothing, so these act as random directions."""
    waves = np.arange(1, max(min(DIRECTIONS + 1, channels), 2))
    return np.cos(np.pi * np.outer(np.arange(channels) + 0.5, waves) / channels)
