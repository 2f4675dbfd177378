"""Which of an encoder's channels rise and fall together across a picture."""

from functools import cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from features.descriptors.encoder import UNIT, to_int8
from features.descriptors.icons import check_picture
from features.encoder.registry import DEFAULT, EncoderName, fingerprint
from features.encoder.session import load
from features.engine.methods import Range, method
from features.engine.types import Picture, Vector

#: The standard deviation of a patch's weight around the film's centre, as a share of its side.
CENTRE = 0.2


@method(fingerprint=fingerprint)
def token_correlations(
    picture: Picture,
    *,
    length: Annotated[int, Range(64, 65536)] = 4096,
    encoder: EncoderName = DEFAULT,
) -> Vector:
    """The correlations between the encoder's channels over the patches, chiefly the central ones.

    They tell which structures a film shows, wherever they lie, and so tell body parts apart better
    than views. A count sketch (Charikar et al. 2002) shortens them to ``length`` values.
    """
    check_picture(picture)
    return correlations_of(load(encoder).tokens_for("token_correlations", picture), length)


def correlations_of(tokens: NDArray[np.float32], length: int) -> NDArray[np.int8]:
    """``tokens`` is rows x columns x channels.

    The last third of the channels give way to their step from the patch above to the one below.
    """
    rows, columns, channels = tokens.shape
    own, steps = np.split(tokens, [channels - channels // 3], axis=2)
    above, below = (np.clip(np.arange(rows) + step, 0, rows - 1) for step in (-1, 1))
    parts = own - own.mean(axis=(0, 1)), steps[below] - steps[above]
    # In double precision, the order in which BLAS adds does not show after the rounding.
    patches = np.concatenate(parts, axis=2, dtype=np.float64).reshape(-1, channels)
    patches *= np.outer(_strengths(rows), _strengths(columns)).reshape(-1, 1)
    patches *= 1 / np.sqrt(np.einsum("pc,pc->c", patches, patches) + 1e-12)
    pairs, signs = _sketch(channels, length)
    sums = np.einsum("ij,ij->j", (patches.T @ patches).take(pairs), signs)
    return to_int8(sums * (UNIT / (np.sqrt(np.square(sums).mean()) or 1)))


def _strengths(count: int) -> NDArray[np.float64]:
    """The square roots of the patches' weights along one side."""
    return np.exp(-0.25 * np.square(((np.arange(count) + 0.5) / count - 0.5) / CENTRE))


@cache
def _sketch(channels: int, length: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """In columns, the pairs of channels that each value adds up, and their signs. 0 is padding."""
    pairs = np.flatnonzero(np.tri(channels, k=-1))
    # RandomState's stream is frozen across NumPy's versions, and stored features depend on it.
    signs = np.random.RandomState(0).randint(2, size=len(pairs)) * 2.0 - 1
    padding = 0, -len(pairs) % length
    return np.pad(pairs, padding).reshape(-1, length), np.pad(signs, padding).reshape(-1, length)
