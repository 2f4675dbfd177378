"""A picture on which a box is drawn or a blob is clicked."""

from typing import Any

import numpy as np
from django.urls import reverse

from features.regions.blobs import Blob
from retrieval.archive.models import Image
from retrieval.regions.indexed import Indexed
from retrieval.search.examples import Example

SCALES = {1: "large", 2: "medium", 3: "small"}


def marker_of(index: Indexed, example: Example) -> dict[str, Any]:
    """The context of regions/_marker.html."""
    source, size = example.source, np.array(example.size)
    named = list(source.places.select_related("name")) if isinstance(source, Image) else []
    # The larger blobs lie underneath, so that each can be clicked.
    blobs = sorted(index.blobs(example)[1:], key=lambda blob: -blob.across * blob.down)
    return {
        "picture": reverse("picture" if example.in_archive else "query-picture", args=[source.pk]),
        "frame": "0 0 {} {}".format(*size),
        "scales": SCALES.values(),
        "blobs": [_shape(blob, size) for blob in blobs],
        "named": named,
    }


def _shape(blob: Blob, size: Any) -> dict[str, str]:
    return {
        "scale": SCALES[blob.scale],
        "box": ",".join(f"{side:.3f}" for side in blob.box),
        "points": " ".join(f"{x:.1f},{y:.1f}" for x, y in blob.outline() * size),
    }
