"""What a decoder process does with an image whose features are to be shown."""

from collections.abc import Iterable
from typing import Any

from features.engine.contexts import Context
from features.engine.executor import StepFailed, Values, compute
from features.engine.plan import Plan
from features.visualisation import pictures
from features.visualisation.panels import picture_of


def thumbnail(plan: Plan, name: str, context: Context, values: Values) -> tuple[str, bool]:
    """A step's value as a data: URL, and whether it is so small that its pixels should show."""
    pixels = picture_of(context, compute(plan, name, values))
    return pictures.data_url(pixels, pictures.SIDE), max(pixels.shape) <= pictures.SIDE // 2


def outcomes(plan: Plan, names: Iterable[str], values: Values) -> list[Any]:
    """Each step's value, or its StepFailed."""
    found: list[Any] = []
    for name in names:
        try:
            found.append(compute(plan, name, values))
        except StepFailed as error:
            found.append(error)
    return found
