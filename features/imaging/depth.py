"""A picture with all of its grey levels, for a viewer that windows it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from features.imaging import grey
from features.imaging.grey import Curve, Stored, Values
from features.imaging.radiograph import Box
from features.imaging.reading import MAX_PIXELS, read_radiograph

DEEPEST = 0xFFFF
CURVE_POINTS = 1024


@dataclass
class DeepPicture:
    """``values`` is uint8 or uint16, upright, with 0 the darkest in use and bone bright.

    The picture is first shown with ``curve``, grey levels at even steps, spread over ``window``.
    """

    values: Stored = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    window: tuple[float, float] = (0, 255)
    curve: list[int] = field(default_factory=lambda: list(range(256)))

    def render(
        self, stored: Stored, curve: Curve, padding: tuple[int, int] | None = None
    ) -> Stored:
        """Stands in for ``grey.render``: it notes the curve, and leaves it unapplied."""
        dark, bright = grey.range_in_use(stored, padding)
        whole = stored.dtype.kind != "f" and bright - dark <= DEEPEST
        white = max(int(bright - dark), 1) if whole else DEEPEST
        with np.errstate(all="ignore"):
            shown = np.nan_to_num(curve(np.linspace(dark, bright, white + 1))).clip(0, 1)
        if shown[0] > shown[-1]:
            dark, bright, shown = bright, dark, shown[::-1]
        self._note(shown)
        return grey.render(stored, grey.ramp(dark, bright), padding, white)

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


def read_deep(
    data: bytes, *, max_pixels: int = MAX_PIXELS, masks: Sequence[Box] = ()
) -> DeepPicture:
    """Reads a file at full size and depth. Raises UnreadableImage."""
    deep = DeepPicture()
    deep.values = read_radiograph(
        data, max_pixels=max_pixels, masks=masks, render=deep.render
    ).pixels
    return deep
