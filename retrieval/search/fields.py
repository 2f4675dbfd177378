"""The API's fields for a box, an id and a finite number."""

import math
from typing import Any

from rest_framework import serializers

SMALLEST_BOX = 0.02


class FiniteField(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if math.isnan(value := super().to_internal_value(data)):
            self.fail("invalid")
        return value


class IdField(serializers.IntegerField):
    def __init__(self, **settings: Any) -> None:
        super().__init__(min_value=1, max_value=2**53, **settings)


def sides_of(box: str) -> list[float]:
    return [float(side) for side in box.split(",")]


class BoxField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        try:
            left, top, right, bottom = sides = sides_of(str(data))
        except ValueError:
            raise serializers.ValidationError("Give four numbers: left,top,right,bottom.") from None
        if not all(0 <= side <= 1 for side in sides):
            raise serializers.ValidationError("Its sides are fractions of the picture, 0 to 1.")
        if round(min(right - left, bottom - top), 6) < SMALLEST_BOX:
            problem = f"Right must exceed left, and bottom top, by {SMALLEST_BOX} or more."
            raise serializers.ValidationError(problem)
        return ",".join(f"{round(side, 4):g}" for side in sides)
