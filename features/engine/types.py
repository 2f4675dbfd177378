"""Feature types: what flows between methods, and which port may feed which."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

TYPES: dict[str, "FeatureType"] = {}


@dataclass(frozen=True)
class FeatureType:
    """The layout of a value. A port also accepts every type that descends from its own."""

    name: str
    description: str
    parent: "FeatureType | None" = None

    def __post_init__(self) -> None:
        if TYPES.setdefault(self.name, self) != self:
            raise ValueError(f"There is another feature type named {self.name}.")

    def is_a(self, other: "FeatureType") -> bool:
        return self == other or (self.parent is not None and self.parent.is_a(other))


ARRAY = FeatureType("array", "Any array of numbers that describes one image.")
PICTURE = FeatureType("picture", "Grey values, uint8, rows x columns.", ARRAY)
GRADIENTS = FeatureType("gradients", "Horizontal and vertical derivatives of a picture.", ARRAY)
MAPS = FeatureType("maps", "Several values per pixel, maps x rows x columns.", ARRAY)
TANGENTS = FeatureType("tangents", "Orthonormal tangent images, count x rows x columns.", MAPS)
VECTOR = FeatureType("vector", "A fixed number of values.", ARRAY)
HISTOGRAM = FeatureType("histogram", "A vector of relative frequencies.", VECTOR)
SCALAR = FeatureType("scalar", "One number, as an array of length 1.", VECTOR)
FIT = FeatureType("fit", "Named arrays estimated from a sample of a collection.")

Array = Annotated[NDArray[Any], ARRAY]
Picture = Annotated[NDArray[np.uint8], PICTURE]
Gradients = Annotated[NDArray[Any], GRADIENTS]
Maps = Annotated[NDArray[Any], MAPS]
Tangents = Annotated[NDArray[np.float32], TANGENTS]
Vector = Annotated[NDArray[Any], VECTOR]
Histogram = Annotated[NDArray[Any], HISTOGRAM]
Scalar = Annotated[NDArray[np.float32], SCALAR]

#: The value of a fit. Each kind of fit annotates it with its own type, a child of ``FIT``.
Fit = dict[str, NDArray[Any]]

READINGS = FeatureType("readings", "Which findings each image has and lacks, with their outlines.")
PLACE = FeatureType("box", "Left, top, right and bottom, as fractions of a picture.")
Box = Annotated[NDArray[np.floating[Any]], PLACE]
#: The box of a query on which none is drawn.
WHOLE = np.array([0.0, 0.0, 1.0, 1.0])


def is_drawn(box: Box) -> bool:
    return not np.array_equal(box, WHOLE)
