"""What the findings' models read of a picture: the encoder's patch tokens and their covariance."""

from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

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
#: The standard deviation of the weight's fall from the film's centre, as a share of its side.
CENTRE = 7 / 16
#: A patch's contrast is measured on a square with this many pixels along each side.
PATCH = 14
#: A patch counts by its contrast to this power, so that air counts little and metal much.
CONTRAST = 0.75
#: The share of its surroundings that is taken from a token, and their radius in patches.
SURROUNDINGS, RADIUS = 0.7, 3.0
#: What the mean variance becomes in int8.
VARIANCE = 40


@method(version=2, fingerprint=fingerprint)
def token_texture(picture: Picture, *, encoder: EncoderName = DEFAULT) -> Texture:
    """The covariance of the encoder's patch tokens along 128 fixed directions.

    It tells which kinds of patch a picture has, wherever they are.
    """
    check_picture(picture)
    tokens = load(encoder).tokens_for("token_texture", picture)
    return texture_of(tokens, patch_weights(picture, *tokens.shape[:2]))


@method(fingerprint=fingerprint)
def token_grid(picture: Picture, *, encoder: EncoderName = DEFAULT) -> Grid:
    """The encoder's token for each patch."""
    check_picture(picture)
    tokens = load(encoder).tokens_for("token_grid", picture)
    return to_int8(tokens * (UNIT / (np.sqrt(np.square(tokens).mean()) or 1)))


def patch_weights(picture: Picture, rows: int, columns: int) -> Floats:
    """How much each patch counts: more for its contrast, and less towards the film's edge."""
    small = Image.fromarray(picture).resize(
        (columns * PATCH, rows * PATCH), Image.Resampling.BICUBIC
    )
    contrast = np.asarray(small).reshape(rows, PATCH, columns, PATCH).std(axis=(1, 3))
    weights = contrast**CONTRAST * np.outer(_towards_centre(rows), _towards_centre(columns))
    return np.asarray(weights.ravel(), np.float32)


def _towards_centre(count: int) -> NDArray[np.float64]:
    weights = np.exp(-0.5 * np.square(((np.arange(count) + 0.5) / count - 0.5) / CENTRE))
    weights[[0, -1]] *= EDGE
    return np.asarray(weights)


def texture_of(tokens: NDArray[Any], weights: Floats | None = None) -> Texture:
    """``tokens`` is rows x columns x channels, and ``weights`` has a value for each patch.

    Three quarters of the directions tell how a patch differs from its surroundings. The others
    tell how the patch below it differs from the one above, as across a joint.
    """
    rows, columns, channels = tokens.shape
    central = np.outer(_towards_centre(rows), _towards_centre(columns)).ravel()
    strengths = np.sqrt(central if weights is None else weights)
    # In double precision, the order in which BLAS adds does not show after the rounding.
    waves = (centred(tokens) @ directions(channels)).T.reshape(-1, rows, columns)
    own, across = np.split(waves, [len(waves) - len(waves) // 4])
    padded = np.pad(across, [(0, 0), (1, 1), (0, 0)], "edge")
    parts = own - SURROUNDINGS * blurred(own, RADIUS), (padded[:, 2:] - padded[:, :-2]) / 1.5
    projected = (np.concatenate(parts).reshape(len(waves), -1) * strengths).T
    covariance = projected.T @ projected
    upper = covariance[~np.tri(len(covariance), k=-1, dtype=bool)]
    return to_int8(upper * (VARIANCE / (covariance.diagonal().mean() or 1)))


def centred(tokens: NDArray[Any]) -> Floats:
    """A row for each patch: its token less the picture's mean token."""
    rows = tokens.reshape(-1, tokens.shape[-1]).astype(np.float32)
    return np.asarray(rows - rows.mean(axis=0))


def blurred(maps: NDArray[Any], radius: float) -> NDArray[Any]:
    """Gaussian means over the last two axes, which are the patches' rows and columns."""
    rows, columns = (blur_matrix(count, radius) for count in maps.shape[-2:])
    return np.asarray(rows @ maps @ columns.T)


@cache
def blur_matrix(count: int, radius: float) -> Floats:
    weights = np.exp(-0.5 * np.square((np.arange(count) - np.arange(count)[:, None]) / radius))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@cache
def directions(channels: int) -> NDArray[np.float64]:
    """Cosines across the channels. Their order means nothing, so these act as random directions."""
    waves = np.arange(1, max(min(DIRECTIONS + 1, channels), 2))
    return np.cos(np.pi * np.outer(np.arange(channels) + 0.5, waves) / channels)
