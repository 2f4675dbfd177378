"""Reads text files and workbooks, as people save them, into columns of text."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

import charset_normalizer
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from features.errors import UserError
from retrieval.core.batching import chunks
from retrieval.core.spreadsheets import unguarded

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
LARGEST_TABLE = 1 << 29
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
INVISIBLE = re.compile("[\0-\x08\x0e-\x1f\u200b\u200e\u200f\u2060\ufeff]")
PICTURE_SUFFIX = re.compile(r"\.(png|jpe?g|tiff?|bmp|p[gpn]m|webp|jp2|j2k|dcm|dicom|ima)$", re.I)
# What a spreadsheet exports for a formula that failed, in English and German.
ERRORS = ("#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#nv", "#bezug!", "#wert!")
NOTHING = frozenset({"", "-", "\\n", "na", "n/a", "nan", "[nan]", "<na>", "nat", "null", *ERRORS})
# Looser than a valid code: predictions hold "*", and clutter is "C".
LIKE_A_CODE = re.compile(r"[0-9a-z*]{4}(-[0-9a-z*]{3}){3}", re.I)
# 3145 as a spreadsheet or a data frame writes it back.
WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")
# A cell as a data frame writes a list: ['hand', 'wrist'].
QUOTED = re.compile(r"'([^']*)'|\"((?:[^\"\\]|\\.)*)\"")
LIST = re.compile(rf"\[(({QUOTED.pattern}),?\s*)*\]")
TOTALS = {form(word) for word in ("total", "sum", "summe") for form in (str, str.title, str.upper)}
TITLE_ROWS, FIRST_ROWS = 20, 200

Row = tuple[int, list[str]]


class TableError(UserError, ValueError):
    """The file cannot be read as the table that it should be. The message says why."""


@dataclass
class Table:
    #: All blank if there is no header.
    headings: list[str]
    columns: list[list[str]]
    #: Where each row is in the file.
    lines: Sequence[int]
    #: The text was not Unicode, so it was taken for Windows-1252.
    legacy: bool = False


def squeezed(heading: str) -> str:
    """Headings are compared in lower case, by their letters and digits alone."""
    return re.sub(r"[\W_]", "", heading.casefold())


def value_of(cell: str) -> str:
    """Blank for the many ways to write "nothing", and 3 for 3.0."""
    if cell.lower() in NOTHING:
        return ""
    number = WHOLE_NUMBER.fullmatch(cell)
    return number[1] if number else cell


def terms_of(cell: str) -> tuple[str, ...]:
    """Bars, semicolons and line breaks part terms. Blanks part only codes and numbers."""
    if LIST.fullmatch(cell):
        quoted = [a or re.sub(r"\\(.)", r"\1", b) for a, b in QUOTED.findall(cell)]
        return tuple(dict.fromkeys(filter(None, (" ".join(term.split()) for term in quoted))))
    parts = re.split(r"[|;\n,\s]+", cell)
    numbers = re.fullmatch(r"\[?(\d{1,3}(,? +\d{1,3})*)\]?", cell)
    if numbers:
        parts = re.findall(r"\d+", cell)
    elif not all(map(LIKE_A_CODE.fullmatch, parts)):
        parts = re.split(r"[|;\n]", cell)
    return tuple(dict.fromkeys(filter(None, (value_of(" ".join(part.split())) for part in parts))))


def cell_of(terms: Sequence[str]) -> str:
    """A cell that ``terms_of`` reads back as these terms."""
    plain = "|".join(terms)
    return plain if terms_of(plain) == tuple(terms) else json.dumps(list(terms), ensure_ascii=False)


def decode_text(data: bytes) -> str:
    return str(_decoded(data))


def unpacked(data: bytes) -> bytes:
    """The content of a gzip, bzip2 or xz file, or of a ZIP of one file. Other data as it is."""
    try:
        if data.startswith(b"PK\x03\x04") and zipfile.is_zipfile(io.BytesIO(data)):
            archive = zipfile.ZipFile(io.BytesIO(data))
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            if len(names) != 1:
                return data
            file = archive.open(names[0])
        elif opener := next((o for sign, o in COMPRESSIONS.items() if data.startswith(sign)), None):
            file = opener(io.BytesIO(data))
        else:
            return data
        with file:
            data = file.read(LARGEST_TABLE + 1)
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as why:
        raise TableError(f"It cannot be unpacked: {why}") from why
    if len(data) > LARGEST_TABLE:
        raise TableError(f"It unpacks to more than {LARGEST_TABLE:,} bytes.")
    return data


def read_tables(data: bytes, is_heading: Callable[[str], object]) -> list[Table]:
    """The one table of a text file, or those on a workbook's visible sheets. Raises TableError.

    ``is_heading`` knows some of the headings, and so tells the header from a title above it.
    """
    try:
        if data.startswith(WORKBOOK_SIGNATURES):
            tables = [_table(rows, is_heading) for rows in _sheets(data)]
        else:
            tables = [_text_table(data, is_heading)]
    except CalamineError as error:
        raise TableError(f"The workbook cannot be read: {error}") from error
    except csv.Error as error:
        raise TableError(f"The file cannot be read as a table: {error}") from error
    if not any(table.lines for table in tables):
        headed = any(table.headings for table in tables)
        raise TableError("It has no rows below its header." if headed else "It is empty.")
    return [table for table in tables if table.lines]


def _decoded(data: bytes) -> charset_normalizer.CharsetMatch:
    text = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=ENCODINGS).best()
    if text is None:
        raise TableError("The file is neither text nor a workbook. Save it as CSV (UTF-8).")
    return text


def _sheets(data: bytes) -> Iterator[Iterator[Row]]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for sheet in workbook.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            yield enumerate((list(map(_text, row)) for row in _cells(workbook, sheet.name)), 1)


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


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _text_table(data: bytes, is_heading: Callable[[str], object]) -> Table:
    decoded = _decoded(data)
    text = str(decoded)
    file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    first = list(islice(file, FIRST_ROWS))
    lines: Iterable[str] = chain(first, file)
    delimiter = _delimiter([line for line in first if line.strip() and not line.startswith("#")])
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: Iterable[Row] = ((reader.line_num, cells) for cells in reader)
    if text.count('"') % 2:
        rows = [row for row in rows if row[1]]
        if swallowed := rows[-1][1][-1].strip().count("\n"):
            raise TableError(f"The quotation mark in line {rows[-1][0] - swallowed} is not closed.")
    table = _table(iter(rows), is_heading, blank_separated=delimiter == " ")
    table.legacy = decoded.encoding == "cp1252" and not text.isascii()
    return table


def _delimiter(sample: list[str]) -> str:
    """The mark that parts the most rows.

    Labels hold blanks, commas and bars ("chest, PA|lumbar spine"), which sniffers take for it.
    """

    def lines_split_by(delimiter: str) -> int:
        return sum(len(cells) > 1 for cells in csv.reader(sample, delimiter=delimiter))

    delimiter = max("\t;,", key=lines_split_by)
    barred = sum(bool(re.match(r"[^\s,;|]*\||[^\d,;\t|]*\|", line)) for line in sample)
    if barred > max(lines_split_by(delimiter), len(sample) / 2):
        return "|"
    names = sum(bool(PICTURE_SUFFIX.search(line.strip())) for line in sample)
    if 3 * lines_split_by(delimiter) >= len(sample) or 2 * names > len(sample):
        return delimiter  # In a list of file names, a blank is part of a name.
    return " "


class _Cleaned(dict[str, str]):
    """Cleans each different cell once, and lets equal cells share their memory."""

    def __missing__(self, cell: str) -> str:
        text = cell
        if not (text.isascii() and text.isprintable()):
            text = INVISIBLE.sub("", unicodedata.normalize("NFC", text)).replace("\xa0", " ")
        self[cell] = text = (unguarded(text) if text[:1] == "'" else text).strip()
        return text


def _table(
    rows: Iterator[Row], is_heading: Callable[[str], object], blank_separated: bool = False
) -> Table:
    clean = _Cleaned().__getitem__
    rows = (row for row in rows if any(row[1]))
    first = list(islice(rows, FIRST_ROWS))
    top = [_trimmed(list(map(clean, cells))) for _, cells in first]
    at = _header(top, is_heading)
    if at is None:  # A title fills one cell.
        wide = [index for index, cells in enumerate(top) if len(cells) > 1]
        header, start = [], wide[0] if 3 * len(wide) >= len(top) > 0 else 0
    else:
        header, start = top[at], at + 1

    def is_remark(cells: list[str]) -> bool:
        """A comment, or the header again where files were joined."""
        comment = re.match(r"#(?!\w)|```", cells[0])
        return bool(comment) or _trimmed(list(map(clean, cells))) == header

    suspect = (header or ["#"])[0]
    body: Iterable[Row] = (
        row
        for row in chain(first[start:], rows)
        if row[1][0] not in TOTALS
        and not ((row[1][0][:1] in "#`" or row[1][0] == suspect) and is_remark(row[1]))
    )
    if blank_separated:
        body = _with_last_column_whole(list(body), len(header))
    columns: list[list[str]] = [[] for _ in header]
    lines: list[int] = []
    for some in chunks(body, 500):
        numbers, cells = zip(*some, strict=True)
        across = list(zip_longest(*cells, fillvalue=""))
        columns += [[""] * len(lines) for _ in across[len(columns) :]]
        for column, more in zip_longest(columns, across, fillvalue=[""] * len(numbers)):
            column.extend(map(clean, more))
        lines += numbers
    while len(columns) > len(header) and not any(columns[-1]):
        columns.pop()
    if at is not None and len(columns) > len(first[at][1]):
        line = next(line for line, cell in zip(lines, columns[-1], strict=True) if cell)
        raise TableError(
            f"Line {line} has {len(columns)} cells, but the header has {len(header)}. "
            'Put quotation marks around a label with a comma, and "|" between several labels.'
        )
    return Table(header + [""] * (len(columns) - len(header)), columns, lines)


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _with_last_column_whole(rows: list[Row], width: int) -> list[Row]:
    """In "7 lumbar spine" the label keeps its blank. "7 CIRC 500 400" has further columns."""
    if not width:
        width = min((len(cells) for _, cells in rows if len(cells) > 1), default=1)
        measured = re.compile(r"\D \d+ \d+$")
        if width > 2 or any(measured.search(" ".join(cells[1:])) for _, cells in rows):
            return rows
    return [(line, [*cells[: width - 1], " ".join(cells[width - 1 :])]) for line, cells in rows]


def _header(rows: list[list[str]], is_heading: Callable[[str], object]) -> int | None:
    """The index of the row with the most known headings. What lies above it is a title."""
    is_list = all(len(cells) < 2 for cells in rows)

    def headings(cells: list[str]) -> int:
        if (len(cells) < 2 and not is_list) or any(map(PICTURE_SUFFIX.search, cells)):
            return 0
        known = sum(bool(is_heading(cell)) for cell in cells)
        # In "7,class" the word is a label.
        return 0 if known == 1 and any(map(str.isdigit, cells)) else known

    counts = [headings(cells) for cells in rows[:TITLE_ROWS]]
    if any(counts):
        return counts.index(max(counts))

    # In other words than those, it is the last row on top that has no digit and no file name.
    def has_id(cells: list[str]) -> bool:
        return any(re.search(r"\d", cell) or PICTURE_SUFFIX.search(cell) for cell in cells)

    wide = [index for index, cells in enumerate(rows) if len(cells) > 1]
    without = [index for index in wide[:TITLE_ROWS] if not has_id(rows[index])]
    if without and (below := [index for index in wide if index > without[-1]]):
        return without[-1] if len(below) >= len(without) else None
    return None
