"""Identification: what is known of a place on the prototype carries to the category's images."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from features.engine.methods import method
from features.engine.types import Box, FeatureType
from features.regions.alignment import carried
from features.regions.blobs import FIRST, blobs, read_blobs
from features.regions.boxes import Floats, around, centres, sizes
from features.regions.local import Patches, Statistics
from features.regions.registration import Prototypes, Registration, Registrations, prototypes_in
from features.regions.windows import best_windows, template_of

#: What a place's squared distance from where registration puts it costs in cosine.
PULL = 8.0
#: The cost at which a place is as likely wrong as right, and how sharply that changes.
DOUBTFUL, SHARPNESS = 0.5, 12.0
#: How far, as a share of the picture, an identified blob tells where other things lie.
REACH = 0.2


@dataclass(frozen=True, eq=False)
class Identities:
    """Boxes on a prototype, where each lies in the image, and how sure that is."""

    feature_type: ClassVar = FeatureType("identities", "A prototype's blobs, found in an image.")

    known: Floats
    found: Floats
    confidences: Floats
    registration: Registration | None = None


@method()
def identify(
    patches: Patches, registrations: Registrations, prototypes: Prototypes, statistics: Statistics
) -> Identities:
    """Finds the eight middle-sized blobs of the most likely category's prototype in the image.

    Each is sought by its local features, near the place where the registration puts it.
    """
    for name, (_, registration) in registrations.found.items():
        prototype = prototypes_in(prototypes)[name][2]
        middle = read_blobs(blobs(prototype, statistics))[FIRST[2] : FIRST[3]]
        known = np.array([blob.box for blob in middle])
        return carry(known, prototype, patches, registration, statistics)
    return Identities(np.empty((0, 4)), np.empty((0, 4)), np.empty(0))


def carry(
    known: Floats,
    prototype: Patches,
    patches: Patches,
    registration: Registration,
    statistics: Statistics,
) -> Identities:
    """Where boxes on a prototype lie in an image, by position and by appearance."""
    # Less one mean for all positions: in a collection of chests, a position's mean is its anatomy.
    mean = statistics["mean"].mean(axis=(0, 1))
    source, target = ((grid - mean) @ statistics["axes"] for grid in (prototype, patches))
    own, other = registration.frames
    expected = carried(known, own, registration.pose, other)
    found, costs = np.empty_like(expected), np.empty(len(known))
    for n, (box, start) in enumerate(zip(known, expected, strict=True)):
        guess = sizes(start)[None, None], centres(start), np.array([PULL])
        (found[n],), (costs[n],) = best_windows(template_of(source, box), target[None], *guess)
    confidences = 1 / (1 + np.exp(SHARPNESS * (costs - DOUBTFUL)))
    return Identities(known, found, confidences, registration)


@method()
def usual_place(box: Box, identities: Identities) -> Box:
    """Where the box lies on the prototype, judging by the identified blobs around it."""
    apart = np.square(centres(identities.found) - centres(box)).sum(axis=1)
    weights = identities.confidences * np.exp(-apart / (2 * REACH**2))
    shift = weights @ (centres(identities.known) - centres(identities.found))
    return around(centres(box) + shift / (weights.sum() + 1e-3), sizes(box))
