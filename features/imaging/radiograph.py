"""The picture that every reader returns."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Radiograph:
    """``pixels`` is rows x columns, upright, with bone bright.

    ``digest``, ``width`` and ``height`` describe the full picture, even once it is reduced.
    ``patient`` and ``study`` are "issuer|id" or "": hash them before storing them.
    """

    pixels: Pixels = field(repr=False)
    digest: str
    width: int
    height: int
    format: str
    metadata: dict[str, str] = field(default_factory=dict)
    patient: str = field(default="", repr=False)
    study: str = field(default="", repr=False)
    burned_in: bool = False

    @classmethod
    def of(cls, pixels: Pixels, format: str, **header: Any) -> Self:
        """The radiograph whose full picture is ``pixels``."""
        pixels = np.ascontiguousarray(pixels)
        height, width = pixels.shape
        digest = hashlib.sha256(f"{height}x{width}:".encode())
        digest.update(pixels.data)
        return cls(pixels, digest.hexdigest(), width, height, format, **header)

    def reduced(self, side: int = 1024) -> Self:
        """Box-reduced by the smallest whole factor that leaves no side longer than ``side``."""
        factor = -(-max(self.pixels.shape) // side)
        if factor == 1:
            return self
        return replace(self, pixels=np.asarray(Image.fromarray(self.pixels).reduce(factor)))
