"""Whether a query's first category can be trusted."""

from functools import lru_cache
from typing import Annotated

import numpy as np

from features.classifiers.ridge import neighbour_weights
from features.codes.syntax import Level, parse_code, split
from features.descriptors.icons import check_picture
from features.engine.methods import Range, method
from features.engine.types import FIT, VECTOR, Array, FeatureType, Fit, Picture, Scalar
from features.engine.values import Distances, Labels, Posteriors, References, Rows, Sample

Support = Annotated[
    np.ndarray, FeatureType("support", "How well each class's body part explains a query.", VECTOR)
]
SupportScale = Annotated[
    Fit, FeatureType("support scale", "How much support a collection's own films have.", FIT)
]

#: Where classes are easy to tell apart, 19 in 20 rightly classified films have this much support.
CLEAR = 0.38
#: A round picture's middle is brighter than its corners, by this share of its own grey.
ROUND = 0.2
#: The least share of the demand for support that is made of a film from other equipment, where its
#: body part is certain, and where that is a mere guess.
CERTAIN, GUESSED = 0.3, 0.7


@method()
def support(
    query: Array,
    references: References[Array],
    distances: Distances,
    labels: Labels,
    *,
    neighbours: Annotated[int, Range(1, 1024)] = 128,
    gamma: Annotated[float, Range(0.01, 100)] = 0.2,
    ridge: Annotated[float, Range(1e-4, 100)] = 0.002,
    crowding: Annotated[float, Range(0, 1)] = 0.2,
) -> Support:
    """For each class, the vote for its body part, from a regression as in ``local_ridge``.

    The classes of one body part count together, so that an uncertain view or side casts no doubt on
    the anatomy. A part that many neighbours show gets votes more easily, so its vote is divided by
    ((n + 1) / 32) ^ ``crowding``, for n such neighbours.
    """
    rows, weights = neighbour_weights(
        query, references, distances, labels, neighbours, gamma, ridge
    )
    parts = _body_parts(labels.names)
    # The padding of a row's classes, -1, marks the spare last column.
    shows = np.zeros((len(rows), len(parts) + 1))
    np.put_along_axis(shows, np.append(parts, -1)[labels.classes[rows]], 1, axis=1)
    return np.asarray((weights @ shows / ((shows.sum(axis=0) + 1) / 32) ** crowding)[parts])


@method()
def support_scale(support: Sample[Support], labels: Labels) -> SupportScale:
    """Fit how far to lower the demand for support where even known classes get little.

    That is so where few images are labelled, or where classes look alike. With fewer than 20
    rightly classified films to go by, no support is asked for.
    """
    right = sorted(
        votes.max()
        for votes, classes in zip(support, labels.classes, strict=False)
        if classes[0] >= 0 and votes[classes[classes >= 0]].max() == votes.max()
    )
    low = right[len(right) // 20 - 1] if len(right) >= 20 else 0
    return {"scale": np.clip([low / CLEAR], 0, 1)}


@method()
def foreignness(
    strangeness: Scalar,
    icon: Picture,
    *,
    limit: Annotated[float, Range(1, 1000)] = 5.5,
    round_limit: Annotated[float, Range(1, 1000)] = 3.0,
) -> Scalar:
    """Above 1, a picture is taken for no radiograph. ``strangeness`` is 1 for a median film.

    A radiograph from elsewhere can be as strange as a CT or MR slice. But a slice is round, with a
    filled middle and dark corners, and so has the lower ``round_limit``.
    """
    check_picture(icon)
    radii = np.hypot.outer(*((2 * np.arange(side) + 1) / side - 1 for side in icon.shape))
    middle, corners = icon[radii < 0.6], icon[radii > 1.1]
    is_round = len(corners) and (
        np.quantile(middle, 0.25) - np.quantile(corners, 0.75) > ROUND * max(np.median(middle), 1)
    )
    return strangeness / np.float32(round_limit if is_round else limit)


@method()
def doubt(
    support: Support,
    scale: SupportScale,
    posteriors: Posteriors,
    foreignness: Scalar,
    equipment: Scalar,
    *,
    least: Annotated[float, Range(0, 1)] = 0.43,
    usual: Annotated[float, Range(1, 1000)] = 4.0,
) -> Scalar:
    """Above 1, the picture is foreign, or its first category has less support than ``least``.

    Films from other equipment get little even when they are right. ``equipment`` is 1 for a median
    film, and beyond the ``usual`` the demand falls with its square. It stays at 30 % or more, and
    at 70 % times the posterior of all other body parts.
    """
    if not (foreignness[0] and len(support)):
        return foreignness
    first, parts = posteriors.ranking[0], _body_parts(posteriors.names)
    others = posteriors.probabilities[parts != parts[first]].sum()
    share = max((usual / max(equipment[0], usual)) ** 2, CERTAIN, GUESSED * others)
    lack = scale["scale"][0] * least * share / max(support[first], 1e-3)
    return np.array([max(foreignness[0], lack)], np.float32)


@lru_cache(maxsize=16)
def _body_parts(names: tuple[str, ...]) -> Rows:
    """A number for each class, which the classes of one body part share."""
    return np.unique_inverse(np.array([_body_part(name) for name in names], str)).inverse_indices


def _body_part(name: str) -> str:
    """A text's first level, or a code's region. Spine, arm and leg are divided once more."""
    if not (code := parse_code(name)):
        return name.partition("/")[0]
    anatomy = split(code)[Level.ANATOMY]
    return anatomy[:2] if anatomy[0] in "349" else anatomy[0]
