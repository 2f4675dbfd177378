"""Sketches: a few bytes per image whose Euclidean distance foretells a costlier one."""

from typing import Annotated

import numpy as np

from features.descriptors.encoder import to_int8
from features.descriptors.projections import Components, pca, project
from features.engine.methods import Range, method
from features.engine.types import FIT, Array, FeatureType, Fit, Scalar, Vector
from features.engine.values import Sample

SketchAxes = Annotated[Fit, FeatureType("sketch axes", "Principal axes, scaled for int8.", FIT)]


@method()
def sketch_axes(
    features: Sample[Array], *, components: Components = 64, ignore_brightness: bool = False
) -> SketchAxes:
    """The first principal axes, at one scale that just fits the sample into int8.

    With ``ignore_brightness`` they are blind to a constant added to a feature, as tangents are.
    """
    if ignore_brightness:
        features = Sample(feature - np.float32(feature.mean()) for feature in features)
    axes = pca(features, components=components)
    sketches = np.array([project(feature, axes) for feature in features])
    scale = 127 / (np.abs(sketches).max(initial=0) or np.float32(127))
    spread = 2 * np.square(sketches * scale).sum() / max(len(sketches), 1)
    return axes | {"components": axes["components"] * scale, "spread": np.array([spread])}


@method()
def sketch(
    feature: Array,
    axes: SketchAxes,
    aspect: Scalar | None = None,
    *,
    aspect_weight: Annotated[float, Range(0, 10)] = 1.0,
) -> Vector:
    """A feature's principal components as int8. The aspect ratio, if given, replaces the last.

    ``aspect_weight`` is the aspect penalty's weight, as a share of the mean distance.
    """
    values = project(feature, axes)
    if aspect is not None:
        values[-1] = aspect[0] * np.sqrt(aspect_weight * axes["spread"][0])
    return to_int8(values)
