"""What a decoder process does with one file."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from features.engine.executor import Values, extract
from features.engine.network import ROOT
from features.engine.plan import Plan
from features.imaging import Radiograph, read_reduced
from features.imaging.pictures import jpeg

THUMBNAIL = 256


class Described(NamedTuple):
    #: Without its pixels.
    radiograph: Radiograph
    thumbnail: bytes
    #: By step.
    features: dict[str, NDArray[Any]]


def describe_file(
    data: bytes, plan: Plan, *, max_pixels: int, modalities: Collection[str]
) -> Described:
    """All that the archive keeps of a new file, short of features that need a fit."""
    radiograph = read_reduced(data, max_pixels=max_pixels, modalities=modalities)
    pixels = radiograph.pixels
    features = extract(plan, [name for name in plan.stored if plan[name].plain], {ROOT: pixels})
    return Described(replace(radiograph, pixels=pixels[:0]), jpeg(pixels, THUMBNAIL), features)


def extract_file(
    data: bytes, plan: Plan, targets: Iterable[str], known: Values, *, max_pixels: int
) -> dict[str, NDArray[Any]]:
    return extract(plan, targets, known | {ROOT: read_reduced(data, max_pixels=max_pixels).pixels})
