"""A film's signature: how its patches differ from the collection's patches of the same kind.

This is a vector of locally aggregated descriptors (Jégou et al. 2010). A word stands for a kind of
patch, such as the clavicle's end, wherever it lies, so position and cropping matter little.
"""

from functools import cache
from math import isqrt
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from features.descriptors.icons import check_picture
from features.encoder.registry import DEFAULT, EncoderName, fingerprint
from features.encoder.session import load
from features.engine.methods import Range, method
from features.engine.types import ARRAY, FIT, FeatureType, Fit, Picture, Vector
from features.engine.values import Sample
from features.findings.texture import centred, directions
from features.groups.space import Vectors, spaced, unit

Packed = Annotated[
    NDArray[np.uint8], FeatureType("packed patches", "Patch tokens, four bits a value.", ARRAY)
]
Words = Annotated[Fit, FeatureType("patch words", "The kinds of patch in a collection.", FIT)]

#: The steps of four bits to a standard deviation.
STEPS = 2.5
#: The two values that each byte holds.
VALUES = ((np.column_stack(np.divmod(np.arange(256), 16)) - 7.5) / STEPS).astype(np.float32)
#: The words are found among the patches of this many films, in this many rounds of k-means.
FILMS, ROUNDS = 128, 10
#: Their means and the channels' axes come from this many films.
MEASURED = 512
#: A patch belongs to each word in proportion to exp(SHARPNESS cos).
SHARPNESS = 20
#: The weight of the outermost patches, which hold lettering and the film's edge.
EDGE = 0.05
#: A word's patches are averaged as if it had this many more, all of them ordinary.
PRIOR = 1.5
#: Each axis of the channels is divided by its variance to this power.
POWER = 0.3


@method(fingerprint=fingerprint)
def packed_patches(picture: Picture, *, encoder: EncoderName = DEFAULT) -> Packed:
    """Each patch's token less the picture's mean, along 128 fixed directions, in four bits each."""
    check_picture(picture)
    tokens = load(encoder).tokens_for("packed_patches", picture)
    values = centred(tokens) @ directions(tokens.shape[-1]).astype(np.float32)
    levels = np.floor(values * (STEPS / (values.std() or 1)) + 8).clip(0, 15).astype(np.uint8)
    pairs = levels[:, : levels.shape[1] // 2 * 2]
    return pairs[:, ::2] * 16 + pairs[:, 1::2]


@method(version=2)
def patch_words(patches: Sample[Packed], *, words: Annotated[int, Range(1, 256)] = 96) -> Words:
    """The kinds of patch by k-means, the mean patch of each, and axes that half whiten them."""
    if not patches:
        return {}
    members = np.arange(len(patches))
    inner = _weights(len(patches[0])) == 1
    points = unit(np.concatenate([_unpacked(patches[at])[inner] for at in spaced(members, FILMS)]))
    centres = points[np.random.default_rng(0).permutation(len(points))[:words]]
    for _ in range(ROUNDS):
        homes = np.eye(len(centres), dtype=np.float32)[(points @ centres.T).argmax(axis=1)]
        centres = unit(homes.T @ points + centres)
    measured = [_sums(patches[at], centres) for at in spaced(members, MEASURED)]
    sums, counts = (np.array(each) for each in zip(*measured, strict=True))
    means = sums.sum(axis=0) / (counts.sum(axis=0) + PRIOR)
    offsets = _offsets(sums, counts, means).reshape(-1, centres.shape[1])
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    axes /= (variances.clip(0) + (0.01 * variances.mean() or 1)) ** POWER
    return {"centres": centres, "means": means, "axes": axes}


@method(version=2)
def patient_signature(patches: Packed, words: Words) -> Vector:
    """For each word, how the film's patches of that kind differ from the usual. Its length is 1."""
    if not words:
        return np.zeros(1, np.float32)
    offsets = _offsets(*_sums(patches, words["centres"]), words["means"])
    return unit((offsets @ words["axes"]).ravel())


def _unpacked(patches: Packed) -> Vectors:
    return VALUES.take(patches, axis=0).reshape(len(patches), -1)


@cache
def _weights(count: int) -> Vectors:
    """Of each patch. Only a square of patches is known to have an edge."""
    side = isqrt(count)
    if side * side != count or side < 3:
        return np.ones(count, np.float32)
    return np.pad(np.ones((side - 2, side - 2), np.float32), 1, constant_values=EDGE).ravel()


def _sums(patches: Packed, centres: Vectors) -> tuple[Vectors, Vectors]:
    """For each word, the weighted sum of its patches and the sum of the weights."""
    values = _unpacked(patches)
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
    shares = np.exp(centres @ values.T * (SHARPNESS / lengths))
    shares *= _weights(len(values)) / shares.sum(axis=0)
    return shares @ values, shares.sum(axis=1, keepdims=True)


def _offsets(sums: Vectors, counts: Vectors, means: Vectors) -> Vectors:
    """The square root of each word's length keeps a tube or a marker from outweighing the rest."""
    offsets = (sums - counts * means) / (counts + PRIOR)
    return np.asarray(offsets / (np.square(offsets).sum(axis=-1, keepdims=True) + 1e-12) ** 0.25)
