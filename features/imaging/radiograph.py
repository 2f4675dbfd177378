"""The picture that every reader returns."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from features.imaging.grey import loaded_kernels

Pixels = NDArray[np.uint8]
#: Left, top, right and bottom, as fractions of the upright picture.
Box = Sequence[float]
#: The longest side of a picture from which features are computed.
SIDE = 1024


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
    #: What a DICOM file shares with its re-encoded copies. Hash these too.
    instances: tuple[str, ...] = field(default=(), repr=False)
    #: The finest levels of its file were not decoded, so ``digest`` is only the file's checksum.
    coarse: bool = False
    #: The study's UID, the instance's UID and the accession number. Hash these too.
    link_ids: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, pixels: Pixels, format: str, **header: Any) -> Self:
        """The radiograph whose full picture is ``pixels``."""
        pixels = np.ascontiguousarray(pixels)
        height, width = pixels.shape
        digest = hashlib.sha256(f"{height}x{width}:".encode())
        digest.update(pixels.data)
        return cls(pixels, digest.hexdigest(), width, height, format, **header)

    def masked(self, boxes: Sequence[Box]) -> Self:
        """Black wherever a box touches a pixel.

        The digest names the picture and the boxes, so two films that differ only under their masks
        stay apart.
        """
        if not boxes:
            return self
        pixels = self.pixels.copy()
        height, width = pixels.shape
        for left, top, right, bottom in boxes:
            rows = slice(int(top * height), math.ceil(bottom * height))
            pixels[rows, int(left * width) : math.ceil(right * width)] = 0
        named = f"{self.digest}:{[list(map(float, box)) for box in boxes]}"
        return replace(self, pixels=pixels, digest=hashlib.sha256(named.encode()).hexdigest())

    def reduced(self, side: int = SIDE) -> Self:
        """Box-reduced by the smallest whole factor that leaves no side longer than ``side``."""
        factor = -(-max(self.pixels.shape) // side)
        if factor == 1:
            return self
        if kernels := loaded_kernels():
            return replace(self, pixels=kernels.reduce(np.ascontiguousarray(self.pixels), factor))
        return replace(self, pixels=np.asarray(Image.fromarray(self.pixels).reduce(factor)))
