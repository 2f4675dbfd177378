"""Outlines from COCO files, from columns of boxes, and from an export's own column."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from retrieval.core.tables import Table, TableError, cell_of, decode_text, value_of
from retrieval.ingest.tables.roles import BOX, Role, Sheet
from retrieval.ingest.tables.values import number

Points = tuple[tuple[float, float], ...]
#: An outline may reach so far beyond the picture's edge, as a fraction of its side.
OVERHANG = 0.05
YOLO = re.compile(rb"(\d{1,3}( +[01](\.\d+)?| +\d\.\d+e-\d+){4,} *(\r?\n|$))+\s*")
COCO_ROLES = {"outline": Role.OUTLINE, "width": Role.WIDTH, "height": Role.HEIGHT}


class Drawn(NamedTuple):
    """An outline as a table has it: in fractions, or in the pixels of a picture."""

    points: Points
    #: The size of the picture that it was drawn on, if the table says so.
    frame: tuple[float, float] | None = None

    def fractions(self, width: int, height: int) -> Points | None:
        """None if it cannot have been drawn on a picture of this size."""
        if max(map(max, self.points)) <= 1 + OVERHANG:
            return self.points
        across, down = self.frame or (width, height)
        turned = math.isclose(across / down, height / width, rel_tol=0.02)
        if turned and not math.isclose(width, height, rel_tol=0.05):
            return None
        points = tuple((x / across, y / down) for x, y in self.points)
        inside = all(-OVERHANG <= value <= 1 + OVERHANG for point in points for value in point)
        return points if inside else None


def is_json(data: bytes) -> bool:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] == b"{"


def coco_table(data: bytes) -> Table:
    """A row for each annotation, and one for each image that has none. Raises TableError."""
    try:
        coco = json.loads(decode_text(data))
        names = {category["id"]: str(category["name"]) for category in coco["categories"]}
        images = {image["id"]: image for image in coco["images"]}
        rows = [
            _row(images[one["image_id"]], cell_of([names[one["category_id"]]]), _polygons(one))
            for one in coco["annotations"]
        ]
        annotated = {one["image_id"] for one in coco["annotations"]}
        rows += [_row(image, "", []) for key, image in images.items() if key not in annotated]
    except KeyError as error:
        raise TableError(f"It is no complete COCO file: {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise TableError(f"It is no COCO file: {error}") from error
    if not rows:
        raise TableError("The COCO file lists no images.")
    columns = [list(column) for column in zip(*rows, strict=True)]
    return Table(["file_name", "category", *COCO_ROLES], columns, range(1, len(rows) + 1))


def _row(image: dict[str, Any], name: str, polygons: list[Points]) -> list[str]:
    size = [str(image.get(side) or "") for side in ("width", "height")]
    return [str(image["file_name"]), name, json.dumps(polygons) if polygons else "", *size]


def _polygons(annotation: dict[str, Any]) -> list[Points]:
    """The box stands in for a segmentation that is missing or is a run-length mask."""
    parts = annotation.get("segmentation")
    flat = [part for part in parts if len(part) >= 6] if isinstance(parts, list) else []
    if flat:
        return [tuple(zip(part[::2], part[1::2], strict=True)) for part in flat]
    if not annotation.get("bbox"):
        return []
    left, top, width, height = map(float, annotation["bbox"])
    return [_box(left, top, left + width, top + height)]


def _box(left: float, top: float, right: float, bottom: float) -> Points:
    return (left, top), (right, top), (right, bottom), (left, bottom)


def outline_reader(sheet: Sheet) -> Callable[[int], Iterator[tuple[str, Drawn]]]:
    """Gives a row's outlines, each with its finding's name, or with "" for the row's own."""
    box = {column.role: column for column in sheet.having(*BOX)}
    free = sheet.having(Role.OUTLINE)
    corners = {Role.RIGHT, Role.BOTTOM} <= box.keys()
    sized = {Role.WIDTH, Role.HEIGHT} <= box.keys()
    if box and not free and not ({Role.LEFT, Role.TOP} <= box.keys() and (corners or sized)):
        raise TableError(
            f"{sheet.name}: A box needs a left and a top, with a width and a height or with a "
            "right and a bottom."
        )

    def outlines(row: int) -> Iterator[tuple[str, Drawn]]:
        cells = {role: column.cells[row] for role, column in box.items()}
        given = {role: number(cell) for role, cell in cells.items() if value_of(cell)}
        at = {role: value for role, value in given.items() if value is not None}
        try:
            if at != given:
                raise ValueError
            size = at.get(Role.WIDTH, 0), at.get(Role.HEIGHT, 0)
            frame = size if min(size) > 0 and (corners or free) else None
            if Role.LEFT in at:
                left, top = at[Role.LEFT], at[Role.TOP]
                right = at[Role.RIGHT] if corners else left + at[Role.WIDTH]
                bottom = at[Role.BOTTOM] if corners else top + at[Role.HEIGHT]
                if right > left and bottom > top:
                    yield "", Drawn(_box(left, top, right, bottom), frame)
            for cell in filter(value_of, (column.cells[row] for column in free)):
                yield from ((name, Drawn(points, frame)) for name, points in _parsed(cell))
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise TableError(
                f"{sheet.name}: Line {sheet.table.lines[row]} has no whole box or outline."
            ) from error

    return outlines


def _parsed(cell: str) -> Iterator[tuple[str, Points]]:
    """JSON: a list of outlines, each a list of points, or such lists by the name of a finding."""
    found = json.loads(cell)
    for name, outlines in (found if isinstance(found, dict) else {"": found}).items():
        for outline in outlines:
            points = tuple((float(x), float(y)) for x, y in outline)
            if len(points) < 3 or not all(math.isfinite(x + y) for x, y in points):
                raise ValueError(points)
            yield name, points
