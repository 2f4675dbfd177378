"""Category-free local features, per pixel and per patch."""

from functools import cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from features.descriptors.embedding import token_whitening
from features.descriptors.encoder import TOKENS, UNIT, to_int8
from features.descriptors.gradients import derivatives
from features.descriptors.icons import check_picture
from features.encoder.registry import DEFAULT, EncoderName, fingerprint
from features.encoder.session import load
from features.engine.methods import method
from features.engine.types import FIT, MAPS, WHOLE, FeatureType, Fit, Maps, Picture
from features.engine.values import Sample
from features.regions.boxes import pool

#: Patches along each side, and the channels of each that come from the encoder.
GRID, TOKEN_CHANNELS = 12, 56
#: The channel of a patch that holds its grey value: the first after the tokens.
GREY = TOKEN_CHANNELS
#: The whitened channels that a blob keeps.
BLOB_CHANNELS = 55
#: Grey levels of the co-occurrence, and how far apart its pixels are.
LEVELS, APART = 16, 2
MAP_NAMES = (
    "grey",
    "gradient across",
    "gradient down",
    "edges across",
    "edges down",
    "texture",
    "co-occurrence contrast",
    "co-occurrence homogeneity",
)

PATCHES = FeatureType("patches", "Local features, rows x columns x channels.", TOKENS)
Patches = Annotated[NDArray[np.int8], PATCHES]
LocalMaps = Annotated[NDArray[np.float32], FeatureType("local maps", "Features per pixel.", MAPS)]
Statistics = Annotated[
    Fit, FeatureType("patch statistics", "The usual patch at each position, and axes.", FIT)
]


@method()
def pixel_features(picture: Picture) -> LocalMaps:
    """Eight maps: grey; the gradient across and down; its strength each way; the Laplacian's
    energy (texture); and the contrast and homogeneity of co-occurring grey levels.

    Greys are standardised first, so that the dose hardly matters.
    """
    check_picture(picture)
    spread = np.float32(max(picture.std(), 1))
    grey = (picture - np.float32(picture.mean())) / spread
    gradients = derivatives(picture.copy()) / spread
    laplacian = _neighbours(grey, 1).mean(axis=0) - grey
    levels = np.floor(grey * (LEVELS / 4))
    steps = np.abs(_neighbours(levels, APART) - levels)
    contrast, homogeneity = np.sqrt(steps).mean(axis=0), (1 / (1 + steps)).mean(axis=0)
    energies = 3 * np.sqrt(np.abs([*gradients, laplacian]))
    return np.array([grey / 2, *(4 * gradients), *energies, contrast, 2 * homogeneity], np.float32)


@method(fingerprint=fingerprint)
def patch_tokens(picture: Picture, *, encoder: EncoderName = DEFAULT) -> Patches:
    """The encoder's tokens on a 12 x 12 grid, along 56 fixed random axes.

    Fitted axes would need the full tokens of every image kept, or a new pass at each refit.
    """
    check_picture(picture)
    tokens = load(encoder).tokens_for("patch_tokens", picture)
    reduced = np.einsum("ijc,ck->ijk", tokens, _random_axes(tokens.shape[-1]))
    scale = 2 * UNIT / (np.sqrt(np.square(tokens).mean()) or 1)
    return to_int8(pool(reduced, WHOLE, GRID) * scale)


@method()
def local_features(tokens: Patches, maps: Maps) -> Patches:
    """Each patch's tokens, followed by its mean of each map."""
    means = pool(np.moveaxis(maps, 0, -1), WHOLE, len(tokens))
    return np.concatenate([tokens, to_int8(means * 2 * UNIT)], axis=-1)


@method()
def patch_statistics(patches: Sample[Patches]) -> Statistics:
    """The mean patch at each position, and half-whitened axes for what is left.

    Tokens tell where in the picture they are, which in a crop is not where they were.
    """
    return token_whitening(patches, channels=BLOB_CHANNELS)


def _neighbours(picture: NDArray[np.float32], step: int) -> NDArray[np.float32]:
    """The pixels ``step`` above, below, left and right. The border's own repeat beyond it."""
    wide, far, inner = np.pad(picture, step, "edge"), 2 * step, slice(step, -step)
    return np.array([wide[:-far, inner], wide[far:, inner], wide[inner, :-far], wide[inner, far:]])


@cache
def _random_axes(channels: int) -> NDArray[np.float32]:
    # RandomState's stream is frozen across NumPy's versions, and stored patches depend on it.
    signs = np.random.RandomState(0).randint(2, size=(channels, TOKEN_CHANNELS)) * 2 - 1
    return np.asarray(signs / np.sqrt(channels), np.float32)
