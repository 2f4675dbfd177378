"""A drawing of X-ray attenuation. Structures add up, as they do along a ray."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from features.phantoms.shapes import Points

MARGIN = 15  # Drawn beyond 0 and 100, so that no pose reaches the edge.
EXTENT = 100 + 2 * MARGIN
STEP = 1 / 128  # The attenuation that one unit of a finished drawing stands for.

Layer = NDArray[np.float32]
Shapes = Points | list[Points]
Mask = tuple[tuple[slice, slice], Layer, Layer]


class Drawing(NamedTuple):
    """A finished body, in bytes so that many can be kept. Mottle hides the steps."""

    tissue: NDArray[np.uint8]
    bones: NDArray[np.uint8]
    landmarks: dict[str, tuple[float, float]]


class Body:
    """Soft tissue and bones, kept apart so that each patient can weigh them differently."""

    def __init__(self, resolution: int, random: np.random.Generator) -> None:
        self.tissue: Layer = np.zeros((resolution, resolution), np.float32)
        self.bones: Layer = np.zeros_like(self.tissue)
        self.landmarks: dict[str, tuple[float, float]] = {}
        self.random = random
        self._scale = resolution / EXTENT

    @classmethod
    def reopened(cls, drawing: Drawing, random: np.random.Generator) -> "Body":
        """A finished body, to draw more on."""
        body = cls(len(drawing.tissue), random)
        body.tissue += drawing.tissue * STEP
        body.bones += drawing.bones * STEP
        body.landmarks = drawing.landmarks
        return body

    def vary(self, amount: float) -> float:
        """How far this body differs from the drawing: at most ``amount`` either way."""
        return self.random.uniform(-amount, amount)

    def flesh(self, shapes: Shapes, density: float, rounding: float) -> None:
        """One mass with a sharp outline, which thickens over ``rounding`` units inwards."""
        window, mask, depth = self._mask(_listed(shapes), rounding)
        self.tissue[window] += density * mask * np.sqrt((2 * depth - 0.9).clip(0.1))

    def shadow(self, shapes: Shapes, density: float, blur: float = 0.4, mottle: float = 0) -> None:
        """An even shadow in soft tissue. Air has a negative density."""
        for window, _, soft in self._masks(shapes, blur):
            if mottle:
                soft *= (1 + mottle * (self._noise(soft, 3) + 0.6 * self._noise(soft, 1))).clip(0)
            self.tissue[window] += density * soft

    def bone(self, shapes: Shapes, density: float, cortex: float = 0.6, rim: float = 2.5) -> None:
        """Marrow inside a cortex, which is brighter by ``rim`` because it is seen edge-on."""
        for window, mask, depth in self._masks(shapes, cortex):
            self.bones[window] += density * mask * (1 + rim * (1 - depth))

    def dense(self, shapes: Shapes, density: float, blur: float = 0.4) -> None:
        """An even shadow in bone. A sinus or a foramen has a negative density."""
        for window, _, soft in self._masks(shapes, blur):
            self.bones[window] += density * soft

    def cut(self, shapes: Shapes, blur: float = 0.2) -> None:
        """Takes the bone away."""
        for window, _, soft in self._masks(shapes, blur):
            self.bones[window] *= 1 - soft

    def finish(self) -> Drawing:
        """Gives bone its grain."""
        self.bones *= 1 + 0.05 * self._noise(self.bones, 0.6) + 0.04 * self._noise(self.bones, 3)
        return self.drawing()

    def drawing(self) -> Drawing:
        """Nothing in it is thinner than air."""
        tissue, bones = (np.stack([self.tissue, self.bones]) / STEP).clip(0, 255).astype(np.uint8)
        return Drawing(tissue, bones, self.landmarks)

    def _masks(self, shapes: Shapes, blur: float) -> list[Mask]:
        return [self._mask([shape], blur) for shape in _listed(shapes)]

    def _mask(self, shapes: list[Points], blur: float) -> Mask:
        """Where the shapes lie in the layers, the mask of their union, and that mask blurred."""
        radius, size = blur * self._scale, len(self.tissue)
        outlines = [(shape + MARGIN) * self._scale for shape in shapes]
        corners = np.concatenate(outlines)
        left, top = (min(max(int(end - 3 * radius - 1), 0), size - 1) for end in corners.min(0))
        right, bottom = (min(max(int(end + 3 * radius + 2), 1), size) for end in corners.max(0))
        fine = Image.new("L", (3 * (right - left), 3 * (bottom - top)))
        for outline in outlines:
            ImageDraw.Draw(fine).polygon((3 * (outline - (left, top))).ravel().tolist(), 255)
        mask = fine.reduce(3)
        soft = mask.filter(ImageFilter.GaussianBlur(radius))
        window = slice(top, bottom), slice(left, right)
        full = np.float32(255)
        return window, np.asarray(mask, np.float32) / full, np.asarray(soft, np.float32) / full

    def _noise(self, like: Layer, grain: float) -> Layer:
        """Smooth noise. It has a generator of its own, as its size depends on the resolution."""
        cells = [int(side / self._scale / grain) + 2 for side in like.shape]
        coarse = self.random.spawn(1)[0].standard_normal(cells, np.float32)
        rows, columns = like.shape
        return np.asarray(Image.fromarray(coarse).resize((columns, rows), Image.Resampling.BICUBIC))


def _listed(shapes: Shapes) -> list[Points]:
    return shapes if isinstance(shapes, list) else [shapes]
