"""What a decoder process does with one file."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from features.engine.executor import StepFailed, Values, extract
from features.engine.network import ROOT
from features.engine.plan import Plan
from features.imaging import Radiograph, UnreadableImage, read_reduced
from features.imaging.pictures import jpeg
from features.imaging.radiograph import Box

THUMBNAIL = 256


class Described(NamedTuple):
    #: Without its pixels.
    radiograph: Radiograph
    thumbnail: bytes
    #: By step.
    features: dict[str, NDArray[Any]]


def describe_file(
    data: bytes,
    plan: Plan,
    *,
    max_pixels: int,
    modalities: Collection[str] | None = None,
    masks: Sequence[Box] = (),
) -> Described:
    """All that the archive keeps of a new file, short of features that need a fit."""
    radiograph = read_reduced(data, max_pixels=max_pixels, modalities=modalities, masks=masks)
    pixels = radiograph.pixels
    features = extract(plan, [name for name in plan.stored if plan[name].plain], {ROOT: pixels})
    return Described(replace(radiograph, pixels=pixels[:0]), jpeg(pixels, THUMBNAIL), features)


def describe_files(
    files: Iterable[bytes], plan: Plan, *, max_pixels: int, modalities: Collection[str]
) -> list[Described | UnreadableImage | StepFailed]:
    """``describe_file`` for each, or why it fails. Small files share the cost of one call."""
    found: list[Described | UnreadableImage | StepFailed] = []
    for data in files:
        try:
            found.append(describe_file(data, plan, max_pixels=max_pixels, modalities=modalities))
        except (UnreadableImage, StepFailed) as error:
            found.append(error)
    return found


def extract_file(
    data: bytes, plan: Plan, targets: Iterable[str], known: Values, **reading: Any
) -> dict[str, NDArray[Any]]:
    return extract(plan, targets, known | {ROOT: read_reduced(data, **reading).pixels})
