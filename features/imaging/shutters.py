"""Display shutters (PS3.3 C.7.6.11 and C.7.6.15), which hide what lies outside the field."""

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from features.imaging import header
from features.imaging.grey import Mask, Shutter

_EDGES = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
_LEAST_OPENING = 0.01  # A shutter that leaves less of the picture was not made for it.


def shutter_of(dataset: Dataset, shape: tuple[int, ...], pixel_height: float) -> Shutter | None:
    """All of the file's shutters as one. ``pixel_height`` is in pixel widths."""
    holder = header.group(dataset, "FrameDisplayShutterSequence")
    names = header.text(holder, "ShutterShape").upper().split("\\")
    if names == [""]:
        return None
    rows, columns = np.ogrid[1 : shape[0] + 1, 1 : shape[1] + 1]  # DICOM counts from 1.
    shown = np.ones(shape[:2], bool)
    edges = [edge for name in _EDGES for edge in header.numbers(holder, f"Shutter{name}Edge")]
    if "RECTANGULAR" in names and len(edges) == 4:
        (left, right), (top, bottom) = sorted(edges[:2]), sorted(edges[2:])
        shown &= (left <= columns) & (columns <= right)
        shown &= (top <= rows) & (rows <= bottom)
    centre = header.numbers(holder, "CenterOfCircularShutter")
    radius = header.number(holder, "RadiusOfCircularShutter", 0)
    if "CIRCULAR" in names and len(centre) == 2 and radius > 0:
        room = radius**2 - ((rows - centre[0]) * pixel_height) ** 2
        shown &= (columns - centre[1]) ** 2 <= room
    corners = header.numbers(holder, "VerticesOfThePolygonalShutter")
    if "POLYGONAL" in names and len(corners) >= 6 and len(corners) % 2 == 0:
        shown &= _polygon(corners, shape)
    if "BITMAP" in names:
        shown &= ~_bitmap(dataset, int(header.number(holder, "ShutterOverlayGroup", 0)), shape)
    if not _LEAST_OPENING * shown.size <= np.count_nonzero(shown) < shown.size:
        return None
    return Shutter(~shown, header.number(holder, "ShutterPresentationValue", 0) % 0x10000 / 0xFFFF)


def _polygon(corners: list[float], shape: tuple[int, ...]) -> Mask:
    inside = Image.new("1", (shape[1], shape[0]))
    points = [(x - 1, y - 1) for y, x in zip(corners[::2], corners[1::2], strict=True)]
    ImageDraw.Draw(inside).polygon(points, fill=1)
    return np.asarray(inside) != 0


def _bitmap(dataset: Dataset, group: int, shape: tuple[int, ...]) -> Mask:
    hidden = Image.new("L", (shape[1], shape[0]))
    try:
        top, left = dataset[group, 0x0050].value  # OverlayOrigin
        hidden.paste(Image.fromarray(dataset.overlay_array(group)), (left - 1, top - 1))
    except Exception:  # A missing or malformed overlay hides nothing.
        pass
    return np.asarray(hidden) != 0
