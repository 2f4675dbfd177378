"""What a decoder process does with one file."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from features.engine.executor import StepFailed, Values, extract
from features.engine.network import ROOT
from features.engine.plan import Plan
from features.imaging import Radiograph, UnreadableImage, read_reduced
from features.imaging.pictures import jpeg
from features.imaging.radiograph import Box
from features.mirror import draw

T = TypeVar("T")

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
    archived: bool = False,
    mirrored: bool = False,
) -> Described:
    """All that the archive keeps of a new file, short of features that need a fit."""
    radiograph = draw(
        read_reduced,
        data,
        max_pixels=max_pixels,
        modalities=modalities,
        masks=masks,
        archived=archived,
        mirrored=mirrored,
    )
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


class Work(NamedTuple):
    """What is known of an image, and if ROOT is needed, its file and how to read that."""

    known: Values
    data: bytes = b""
    reading: Mapping[str, Any] | None = None


def apply_each(
    function: Callable[[Values], T], fits: Values, images: Iterable[Work]
) -> list[T | Exception]:
    """The function of each image's values, or why there is none."""
    outcomes: list[T | Exception] = []
    for known, data, reading in images:
        try:
            root = {} if reading is None else {ROOT: draw(read_reduced, data, **reading).pixels}
            outcomes.append(function(fits | known | root))
        except (UnreadableImage, StepFailed) as error:
            outcomes.append(error)
    return outcomes
