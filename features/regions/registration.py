"""Registration: an image's pose against its category's prototype, or against another film."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from features.descriptors import icons
from features.descriptors.samples import as_matrix
from features.engine.methods import Range, method
from features.engine.types import FIT, FeatureType, Fit, Picture, Scalar
from features.engine.values import Labels, Posteriors, Sample
from features.regions.alignment import UNMOVED, align, halved, warp
from features.regions.boxes import Floats, frame, unit
from features.regions.local import Patches

Prototypes = Annotated[
    Fit, FeatureType("prototypes", "Each category's name, and its prototype's features.", FIT)
]
#: A prototype's features, in the order of ``_COLUMNS``.
Prototype = tuple[Picture, Scalar, Patches]
_COLUMNS = "pictures", "aspects", "patches"

#: The search starts from each combination of small shifts and rotations, and from none.
STARTS = np.array(
    [
        [np.cos(angle), np.sin(angle), x, y]
        for angle, x, y in product((0, -0.2, 0.2), (0, -0.1, 0.1), (0, -0.1, 0.1))
    ]
)
#: The reach of the local contrast, as a share of the side, and the share of its mean that is added.
REACH, FLOOR = 0.055, 0.3
#: What a pose's squared distance from no motion costs in correlation.
STIFFNESS = 0.3
MOST_CATEGORIES = 3
#: Two films are registered on icons of the first side, and the pose is judged on the second.
FILM_SIDE, JUDGED_SIDE = 72, 128
#: The least correlation of two aligned films' outlines, and the least that moving must add to it.
LEAST_CORRELATION, LEAST_GAIN = 0.3, 0.05


@dataclass(frozen=True, eq=False)
class Registration:
    """``pose`` takes the prototype's frame to the image's; see ``alignment``."""

    prototype: Picture
    frames: tuple[Floats, Floats]
    pose: Floats
    #: The image in the prototype's geometry and contrast.
    picture: Picture

    @property
    def distance(self) -> float:
        """The root mean square of the grey values' differences that remain."""
        return float(np.sqrt(np.square(self.picture - self.prototype.astype(float)).mean()))


@dataclass(frozen=True, eq=False)
class Registrations:
    feature_type: ClassVar = FeatureType("registrations", "An image on each likely prototype.")

    #: With its posterior, by category, the most likely first.
    found: dict[str, tuple[float, Registration]]


def with_prototypes(fit: Prototypes, picked: Mapping[str, Prototype]) -> Prototypes:
    """The fit with other prototypes for some categories."""
    return _table({**prototypes_in(fit), **picked})


@method(apply_picks=with_prototypes)
def choose_prototypes(
    pictures: Sample[Picture], aspects: Sample[Scalar], patches: Sample[Patches], labels: Labels
) -> Prototypes:
    """Each category's most typical image: the one that correlates best with all the others,
    in its greys and in its local features.
    """
    members = {
        name: rows
        for number, name in enumerate(labels.names)
        if len(rows := np.flatnonzero((labels.classes == number).any(axis=1)))
    }
    typical = {
        name: rows[np.argmax(_typicality(pictures, rows) + _typicality(patches, rows))]
        for name, rows in members.items()
    }
    return _table({name: (pictures[r], aspects[r], patches[r]) for name, r in typical.items()})


def prototypes_in(fit: Prototypes) -> dict[str, Prototype]:
    columns = zip(*(fit[column] for column in _COLUMNS), strict=True)
    return dict(zip(fit["names"].tolist(), columns, strict=True))


@method()
def register(
    picture: Picture,
    aspect: Scalar,
    posteriors: Posteriors,
    prototypes: Prototypes,
    *,
    likely: Annotated[float, Range(0, 1)] = 0.2,
) -> Registrations:
    """The image in the geometry and contrast of each category whose posterior is ``likely``.

    The most likely category counts in any case, and there are at most three.
    """
    known = prototypes_in(prototypes)
    ranked = [(name, p) for name, p in posteriors.ranked() if name in known][:MOST_CATEGORIES]
    found: dict[str, tuple[float, Registration]] = {}
    for name, probability in ranked:
        if probability >= likely or not found:
            found[name] = probability, register_to(*known[name][:2], picture, aspect)
    return Registrations(found)


def register_to(
    prototype: Picture, prototype_aspect: Scalar, picture: Picture, aspect: Scalar
) -> Registration:
    """Coarse to fine, from many starts to one. The pictures are square, of one side."""
    own, other = frame(prototype_aspect), frame(aspect)
    pair = np.array([_in_local_contrast(prototype), _in_local_contrast(picture)])
    poses = STARTS
    for level, keep in ((halved(halved(pair)), 4), (halved(pair), 1), (pair, 1)):
        poses, correlations = align(level[0], own, level[1], other, poses, steps=12)
        costs = STIFFNESS * np.square(poses - UNMOVED).sum(axis=1) - correlations
        poses = poses[np.argsort(costs, kind="stable")[:keep]]
    moved = np.rint(warp(picture, other, poses[0], own, len(prototype))).astype(np.uint8)
    return Registration(prototype, (own, other), poses[0], in_contrast_of(prototype, moved))


def align_films(current: Picture, previous: Picture) -> Floats | None:
    """The 3 x 3 matrix that takes a point (x, y, 1) of one film to the same place in the other.

    Points are fractions of their pictures. The answer is None unless the films then agree better
    than as they are, in their outlines, their greys and their mutual information.
    """
    aspects = icons.aspect(current), icons.aspect(previous)
    first, second = (icons.scale(film, size=FILM_SIDE) for film in (current, previous))
    found = register_to(first, aspects[0], second, aspects[1])
    (own, other), (c, s, x, y) = found.frames, found.pose
    greys = [icons.scale(film, size=JUDGED_SIDE) for film in (current, previous)]

    def correlations(fixed: NDArray[Any], moved: NDArray[Any]) -> Floats:
        return align(fixed, own, moved, other, np.array([UNMOVED, found.pose]), steps=0)[1]

    before, after = correlations(*map(_in_local_contrast, greys))
    if after < max(LEAST_CORRELATION, before + LEAST_GAIN) or np.diff(correlations(*greys)) < 0:
        return None
    still, moved = (warp(greys[1], other, p, own, JUDGED_SIDE) for p in (UNMOVED, found.pose))
    # Outside the moved film its border is repeated, which is not shown and must not count.
    margin = np.pad(np.ones((JUDGED_SIDE - 2,) * 2), 1)
    both = warp(margin, other, found.pose, own, JUDGED_SIDE) > 0.5
    if _information(greys[0][both], moved[both]) <= _information(greys[0][both], still[both]):
        return None
    pose = np.array([[c, -s, x], [s, c, y], [0, 0, 1]])
    return np.asarray(np.linalg.inv(_into_frame(other)) @ pose @ _into_frame(own))


def _information(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Normalised mutual information, (H(A) + H(B)) / H(A, B)."""
    joint = np.histogram2d(first, second, bins=32)[0] / max(len(first), 1)
    shares = (each[each > 0] for each in (joint.sum(axis=0), joint.sum(axis=1), joint))
    one, other, together = (-float(p @ np.log(p)) for p in shares)
    return (one + other) / (together or 1)


def _into_frame(sides: Floats) -> Floats:
    """From fractions of a picture to its frame, which is centred on 0."""
    width, height = sides
    return np.array([[width, 0, -width / 2], [0, height, -height / 2], [0, 0, 1]])


def in_contrast_of(prototype: Picture, picture: Picture) -> Picture:
    """Each grey value becomes the prototype's at the same quantile."""
    counts = np.bincount(picture.ravel(), minlength=256)
    ranks = np.minimum(counts.cumsum() - (counts + 1) // 2, prototype.size - 1)
    return np.asarray(np.sort(prototype, axis=None, kind="stable")[ranks][picture])


def _in_local_contrast(picture: Picture) -> Floats:
    """Outlines agree between two patients where their greys do not."""
    places = np.arange(len(picture), dtype=np.float32) / len(picture)
    blur = np.exp(-0.5 * np.square((places[:, None] - places) / REACH))
    blur /= blur.sum(axis=1, keepdims=True)
    detail = picture - blur @ picture @ blur.T
    spread = np.sqrt(blur @ np.square(detail) @ blur.T)
    return np.asarray(detail / (spread + FLOOR * spread.mean() + 0.1))


def _table(found: Mapping[str, Prototype]) -> Prototypes:
    columns = {key: np.array([p[n] for p in found.values()]) for n, key in enumerate(_COLUMNS)}
    return {"names": np.array(list(found), str), **columns}


def _typicality(sample: Sample[Any], rows: NDArray[np.intp]) -> Floats:
    matrix = as_matrix([sample[row] for row in rows])
    matrix = unit(matrix - matrix.mean(axis=1, keepdims=True))
    return np.asarray(matrix @ matrix.mean(axis=0))
