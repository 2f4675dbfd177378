"""A label file as rows of image id, labels, patient and split."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .columns import LIKE_A_CODE, NOTHING, PICTURE_SUFFIX, Choice, Column, Columns, find_header
from .table import Keep, LabelFileError, Row, Table, read_tables

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["development", "dev", "val", "valid", "validation"], "development"),
    **dict.fromkeys(["test", "testing"], "test"),
}
FLAGS = {
    **dict.fromkeys(["1", "true", "yes", "x"], True),
    **dict.fromkeys(["0", "-1", "-1.0", "false", "no"], False),
}
# 3145 as a spreadsheet or a data frame writes it back.
WHOLE_NUMBER = re.compile(r"(\d+)[.,]00?")
GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}([ ,.']\d{3})+([.,]00?)?")
ROUNDED_CODE = re.compile(r"\d[.,]\d+E\+12", re.IGNORECASE)
# A cell as a data frame writes a list: ['hand', 'wrist'].
QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
LIST = re.compile(rf"\[(({QUOTED.pattern}),? ?)*\]")


class LabelRow(NamedTuple):
    line: int
    image: str
    labels: tuple[str, ...]
    patient: str
    split: str
    findings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class LabelFile:
    rows: Iterable[LabelRow]
    columns: list[Column]
    id_column: Column
    label_column: Column | None
    patient_column: Column | None


def image_key(image: str) -> str:
    """What spellings of an id share: "x/03145.PNG" and "3145.0" both give "3145"."""
    name = PICTURE_SUFFIX.sub("", re.split(r"[/\\]", image)[-1]).casefold()
    name = _whole(unicodedata.normalize("NFKC", name))
    if GROUPED_NUMBER.fullmatch(name):
        name = re.sub(r"\D|(?<=[.,])00?$", "", name)
    return name.lstrip("0") or "0" if name.isdecimal() else name


def read_labels(
    source: Path | str | bytes,
    id_column: Choice = None,
    label_column: Choice = None,
    *,
    is_image: Callable[[str], bool] | None = None,
    finding_columns: Sequence[str] = (),
    note_columns: Sequence[str] = (),
    keep: Keep = list,
) -> LabelFile:
    """Reads delimited text, or the first sheet of a workbook that holds labels.

    Columns are given by name or by number from 1, or else found; ``is_image``, which says whether
    an id names an image at hand, helps with that. Labels come back as they are written.
    Raises LabelFileError, or its subclass AmbiguousColumns.
    """
    try:
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise LabelFileError(f"{error.filename} cannot be read: {error.strerror}.") from error
    tables = [table for table in read_tables(data, keep) if any(table.rows)]
    if not tables:
        raise LabelFileError("The label file is empty.")
    table = max(tables, key=lambda table: _promise(table, is_image))
    choices = [id_column, label_column, *finding_columns, *note_columns]
    header, body, count = _header_and_body(table, choices, keep)
    columns = Columns(header, body, count)
    findings, notes = (list(map(columns.chosen, kept)) for kept in (finding_columns, note_columns))
    columns.filled = [index for index in columns.filled if index not in findings + notes]
    labels = columns.chosen(label_column) if label_column else None
    ids = columns.chosen(id_column) if id_column else columns.ids(labels, is_image)
    if labels is None:
        labels = columns.labels(ids)
    patient, split = (next(iter(columns.headed(role)), None) for role in ("patient", "split"))
    if split is not None and not any(value.lower() in SPLITS for value in columns.values[split]):
        split = None
    described = columns.described(range(len(columns.names)))
    rows = (_label_row(row, ids, labels, patient, split) for row in body)
    if findings or notes:
        rows = (
            read._replace(
                findings=tuple(t for i in findings for t in _findings(row.cell(i), described[i])),
                notes=tuple(row.cell(i) for i in notes if _value(row.cell(i))),
            )
            for read, row in zip(rows, body, strict=True)
        )
    labelled, patients = (None if at is None else described[at] for at in (labels, patient))
    return LabelFile(keep(rows), described, described[ids], labelled, patients)


def _promise(table: Table, is_image: Callable[[str], bool] | None) -> tuple[bool, bool]:
    """Passes over a workbook's cover sheets and notes."""
    cells = (cell for row in islice(table.rows, 200) for cell in row.cells)
    wide = Counter(len(row.cells) > 1 for row in table.rows)
    return bool(is_image and any(map(is_image, cells))), wide[True] > wide[False]


def _header_and_body(
    table: Table, choices: list[Choice], keep: Keep
) -> tuple[Row | None, Iterable[Row], int]:
    """And the number of rows in the body."""
    at = find_header(table.rows, choices)
    below = islice(table.rows, at, None)
    header = None if at is None else next(below)
    body = keep(row for row in below if not _is_remark(row, header))
    # A title fills one cell.
    if not header and (top := next((i for i, row in enumerate(body) if len(row.cells) > 1), 0)):
        body = keep(islice(body, top, None))
    if not (widths := Counter(len(row.cells) for row in body)):
        raise LabelFileError("The label file has no rows below its header.")
    width = len(header.cells) if header else min(widths.keys() - {1}, default=1)
    if table.blank_separated:  # The last column keeps its blanks: "7 lumbar spine".
        last = width - 1
        body = keep(Row(line, [*cells[:last], " ".join(cells[last:])]) for line, cells in body)
    elif header and max(widths) > width:
        long = next(row for row in body if len(row.cells) > width)
        raise LabelFileError(
            f"Line {long.line} has {len(long.cells)} cells, but the header has {width}. "
            'Put quotation marks around a label with a comma, and "|" between several labels.'
        )
    return header, body, widths.total()


def _is_remark(row: Row, header: Row | None) -> bool:
    """A comment, or the header again where files were joined."""
    comment = re.match(r"#(?!\w)|```", row.cells[0])
    return bool(comment) or (header is not None and row.cells == header.cells)


def _label_row(
    row: Row, ids: int, labels: int | None, patient: int | None, split: int | None
) -> LabelRow:
    part = _value(row.cell(split)).lower()
    if part and part not in SPLITS:
        raise LabelFileError(
            f'Line {row.line}: the split "{part}" is not train, development or test.'
        )
    if ROUNDED_CODE.fullmatch(row.cell(labels)):
        raise LabelFileError(
            f"Line {row.line}: a spreadsheet has rounded a code to {row.cell(labels)}. "
            "Save the column as text."
        )
    return LabelRow(
        row.line,
        row.cell(ids),
        _labels(row.cell(labels)),
        _value(row.cell(patient)),
        SPLITS.get(part, ""),
    )


def _labels(cell: str) -> tuple[str, ...]:
    """Bars, semicolons and line breaks part labels. Commas and blanks part only codes."""
    if LIST.fullmatch(cell):
        cell = "|".join(map("".join, QUOTED.findall(cell)))
    parts = re.split(r"[|;\n,\s]+", cell)
    if not all(map(LIKE_A_CODE.fullmatch, parts)):
        parts = re.split(r"[|;\n]", cell)
    values = (_value(" ".join(part.split())) for part in parts)
    return tuple(dict.fromkeys(filter(None, values)))


def _findings(cell: str, column: Column) -> tuple[str, ...]:
    """A column of flags gives its heading where it says yes."""
    if (flag := FLAGS.get(_value(cell).lower())) is not None:
        return (column.name,) if flag and column.name else ()
    return _labels(cell)


def _value(cell: str) -> str:
    return "" if cell.lower() in NOTHING else _whole(cell)


def _whole(text: str) -> str:
    number = WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text
