"""A picture with all of its grey levels, for a viewer that windows it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from features.imaging import grey, ranges
from features.imaging.grey import Curve, Shutter, Stored, Values
from features.imaging.radiograph import Box
from features.imaging.reading import MAX_PIXELS, read_radiograph

DEEPEST = 0xFFFF
CURVE_POINTS = 1024


@dataclass
class DeepPicture:
    """``values`` is uint8 or uint16, upright, with 0 black and bone bright.

    The picture is first shown with ``curve``, grey levels at even steps, spread over ``window``.
    """

    values: Stored = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    window: tuple[float, float] = (0, 255)
    curve: list[int] = field(default_factory=lambda: list(range(256)))
    #: The bits that the file's own grey levels need. ``values`` may have more, for padding.
    bits: int = 8

    def render(
        self, stored: Stored, curve: Curve, padding: tuple[int, int] | None, shutter: Shutter | None
    ) -> Stored:
        """Stands in for ``grey.render``: it notes the curve, and leaves it unapplied."""
        dark, bright, white = _extent(stored, padding, shutter)
        self.bits = max(white.bit_length(), 8)
        with np.errstate(all="ignore"):
            shown = np.nan_to_num(curve(np.linspace(dark, bright, white + 1))).clip(0, 1)
        if shown[0] > shown[-1]:
            dark, bright, shown = bright, dark, shown[::-1]
        self._note(shown)
        # Padding, shutters and masks need values of their own if the window is wider than the rest.
        start, end = self.window
        paint = shutter.brightness if shutter else 0
        nearest = int(np.abs(np.array(self.curve) - 255 * paint).argmin())
        painted = np.linspace(start, end, len(self.curve))[nearest]
        below, above = max(0, math.ceil(-start - 1e-6)), max(0, math.ceil(painted - white - 1e-6))
        top = min(below + white + above, DEEPEST)
        scale, step = top / (below + white + above), (bright - dark) / white
        self.window = (start + below) * scale, (end + below) * scale
        if shutter:
            shutter = shutter._replace(brightness=max(0, painted + below) * scale / top)
        levels = grey.ramp(dark - below * step, bright + above * step)
        return grey.render(stored, levels, padding, shutter, top)

    def _note(self, shown: Values) -> None:
        """The window ends where the curve is black and white, or would be if it went on."""
        changes = np.flatnonzero(np.diff(shown))
        if not len(changes):
            return
        first, last = changes[0], changes[-1] + 1
        slope = np.ptp(shown) / (last - first)
        self.window = float(first - shown[first] / slope), float(last + (1 - shown[last]) / slope)
        known = [self.window[0], *range(first, last + 1), self.window[1]]
        steps = np.linspace(*self.window, CURVE_POINTS)
        levels = np.interp(steps, known, [0, *shown[first : last + 1], 1])
        self.curve = np.rint(255 * levels).astype(int).tolist()


def _extent(
    stored: Stored, padding: tuple[int, int] | None, shutter: Shutter | None
) -> tuple[float, float, int]:
    """The lowest and highest value to keep, and the number of steps between them."""
    values = grey.picture_values(stored, padding, shutter)
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    if stored.itemsize > 2:  # However far off an outlier is, the anatomy keeps thousands of levels.
        first, last, _ = ranges.usage(stored, padding, shutter)
        low, high = max(low, first - 8 * (last - first)), min(high, last + 8 * (last - first))
    is_whole = stored.dtype.kind != "f" and high - low <= DEEPEST
    return low, high, max(int(high - low), 1) if is_whole else DEEPEST


def read_deep(
    data: bytes, *, max_pixels: int = MAX_PIXELS, masks: Sequence[Box] = (), archived: bool = False
) -> DeepPicture:
    """Reads a file at full size and depth. Raises UnreadableImage."""
    deep = DeepPicture()
    deep.values = read_radiograph(
        data, max_pixels=max_pixels, masks=masks, archived=archived, render=deep.render
    ).pixels
    return deep
