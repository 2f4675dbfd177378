"""Boxes as a page draws them over pictures."""

from collections.abc import Mapping
from dataclasses import dataclass

from retrieval.archive.models import Image


@dataclass(frozen=True)
class Outline:
    box: list[float]
    width: int
    height: int

    @property
    def rectangle(self) -> dict[str, str]:
        """The attributes of an SVG rectangle."""
        left, top, right, bottom = self.box
        sides = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        return {name: f"{share:.2%}" for name, share in sides.items()}


def outlines(boxes: Mapping[int, list[float]]) -> dict[int, Outline]:
    """By image id."""
    sizes = Image.objects.filter(pk__in=boxes).values_list("pk", "width", "height")
    return {pk: Outline(boxes[pk], width, height) for pk, width, height in sizes}
