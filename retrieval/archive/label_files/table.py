"""A text file's or workbook's bytes as rows of text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import charset_normalizer
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from retrieval.core.spreadsheets import unguarded

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
INVISIBLE = re.compile("[\0-\x08\x0e-\x1f\u200b\u200e\u200f\u2060\ufeff]")

Keep = Callable[[Iterable[Any]], Iterable[Any]]
"""Collects rows so that they can be read many times: ``list``, or something on disk."""


class LabelFileError(ValueError):
    """The file cannot be read as labels; the message says why."""


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Table(NamedTuple):
    rows: Iterable[Row]
    blank_separated: bool = False


def decode_text(data: bytes) -> str:
    text = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=ENCODINGS).best()
    if text is None:
        raise LabelFileError("The file is neither text nor a workbook. Save it as CSV (UTF-8).")
    return str(text)


def read_tables(data: bytes, keep: Keep = list) -> list[Table]:
    """The one table of a text file, or one per visible sheet of a workbook."""
    try:
        if data.startswith(WORKBOOK_SIGNATURES):
            return list(_sheets(data, keep))
        return [_text_table(decode_text(data), keep)]
    except CalamineError as error:
        raise LabelFileError(f"The workbook cannot be read: {error}") from error
    except csv.Error as error:
        raise LabelFileError(f"The file cannot be read as a table: {error}") from error


def _sheets(data: bytes, keep: Keep) -> Iterator[Table]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for sheet in workbook.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            yield Table(keep(_rows(enumerate(_cells(workbook, sheet.name), 1))))


def _cells(workbook: CalamineWorkbook, name: str) -> Sequence[Sequence[object]]:
    """A merged cell holds for each of its rows. It is not copied sideways, as titles merge so."""
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # ODS
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        return sheet.to_python(skip_empty_area=False)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text_table(text: str, keep: Keep) -> Table:
    file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    first = list(islice(file, 200))
    lines: Iterable[str] = chain(first, file)
    sample = [line for line in first if line.strip() and not line.startswith("#")]

    def lines_split_by(delimiter: str) -> int:
        return sum(len(cells) > 1 for cells in csv.reader(sample, delimiter=delimiter))

    # Labels hold blanks, commas and bars ("chest, PA|lumbar spine"), which sniffers take for
    # the delimiter. Here it is the mark that parts the most ids from their labels.
    delimiter = max("\t;,", key=lines_split_by)
    if 3 * lines_split_by(delimiter) < len(sample):
        delimiter, lines = " ", (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = keep(_rows((reader.line_num, cells) for cells in reader))
    last = max(rows, default=None) if text.count('"') % 2 else None
    if last and (swallowed := last.cells[-1].count("\n")):
        raise LabelFileError(f"The quotation mark in line {last.line - swallowed} is not closed.")
    return Table(rows, blank_separated=delimiter == " ")


def _rows(numbered: Iterable[tuple[int, Iterable[object]]]) -> Iterator[Row]:
    """Without empty rows, or empty cells at the end of a row."""
    for line, values in numbered:
        cells = [_text(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value)
    if not (text.isascii() and text.isprintable()):
        text = INVISIBLE.sub("", unicodedata.normalize("NFC", text)).replace("\xa0", " ")
    return unguarded(text).strip()
