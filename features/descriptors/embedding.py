"""An encoder's tokens as a short vector of one length, for the Euclidean distance."""

from typing import Annotated

import numpy as np

from features.descriptors.encoder import Tokens, to_int8
from features.descriptors.samples import as_matrix, check_fitted
from features.engine.methods import Range, method
from features.engine.types import FIT, FeatureType, Fit, Scalar, Vector
from features.engine.values import Sample

Whitening = Annotated[
    Fit, FeatureType("whitening", "The mean tokens, and scaled axes for their channels.", FIT)
]

#: The length of the whitened tokens. Their values then fit int8, and rounding costs little.
LENGTH = 256
#: The share of the mean variance that each axis is taken to have at least.
FLOOR = 0.01


@method()
def token_whitening(
    tokens: Sample[Tokens],
    *,
    channels: Annotated[int, Range(1, 1024)] = 127,
    power: Annotated[float, Range(0, 0.5)] = 0.25,
) -> Whitening:
    """The principal axes of the channels, shared by all cells, each over its variance ^ ``power``.

    A power of 0.5 whitens fully, which gives noise as much say as anatomy.
    """
    if not tokens:
        return {"mean": np.empty(0, np.float32), "axes": np.empty((0, channels), np.float32)}
    matrix = as_matrix(tokens)
    # A little short of the mean, so that a collection's only image is not left with no direction.
    mean = matrix.sum(axis=0) / np.float32(len(matrix) + 0.1)
    matrix -= mean
    cells = matrix.reshape(-1, tokens[0].shape[-1])
    variances, axes = np.linalg.eigh((cells.T @ cells).astype(np.float64))
    scaled = axes / (variances + (FLOOR * variances.mean() or 1)) ** power
    return {
        "mean": mean.reshape(tokens[0].shape),
        "axes": np.ascontiguousarray(scaled[:, ::-1][:, :channels], np.float32),
    }


@method()
def embed(
    tokens: Tokens,
    whitening: Whitening,
    aspect: Scalar,
    *,
    aspect_weight: Annotated[float, Range(0, 4)] = 0.4,
) -> Vector:
    """The whitened tokens at a fixed length, as int8, with the aspect ratio as one more channel.

    Over that length squared, the Euclidean distance of two embeddings is 2 - 2 cos, plus
    ``aspect_weight`` times the aspect penalty.
    """
    mean, axes = whitening["mean"], whitening["axes"]
    cells = tokens.shape[0] * tokens.shape[1]
    vector = np.zeros((cells, axes.shape[1] + 1), np.float32)
    if mean.size:  # Otherwise it was fitted on an empty collection.
        check_fitted(tokens, mean.shape)
        white = np.einsum("ac,ck->ak", (tokens - mean).reshape(cells, -1), axes)
        vector[:, :-1] = white / (np.sqrt(np.square(white).sum()) or 1)
    vector[:, -1] = aspect[0] * np.sqrt(aspect_weight / cells)
    return to_int8(vector.ravel() * LENGTH)
