"""Finds a label file's header, and which column holds what."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from .table import LabelFileError, Row

Choice = str | int | None
"""A column's name, its number from 1, or None to have it found."""

# Headings are compared in lower case, with only their letters and digits.
HEADINGS = {
    "id": re.compile(
        r"(image|img|file|picture|bild|datei|dicom)s?(id|name|path|file|filename|index|no|nr|uid)?"
        r"|id|name|path|uid|sopinstanceuid"
    ),
    "label": re.compile(
        r"(label|class|category|target|klasse|kategorie)(s|es|name|names)?|categories"
        r"|(irma)?codes?|irma|predictions?|predicted|truth|groundtruth"
    ),
    "patient": re.compile(r"(patient|patienten|pat|subject)(id|no|nr|number)?|pid|mrn"),
    "split": re.compile(r"split|set|subset|partition"),
}
LIKE_A_LABEL = re.compile(r"label|class|categor|code|bodypart|region|anatomy")
PERSONAL = re.compile(
    r"patient|person|birth|geburt|^dob$|(sur|first|last|given|family|full|vor|nach|familien)name"
    r"|accession|(bar|zip|post|postal)code"
)
PICTURE_SUFFIX = re.compile(r"\.(png|jpe?g|tiff?|bmp|p[gpn]m|webp|jp2|j2k|dcm|dicom|ima)$", re.I)
# Looser than a valid code: predictions hold "*", and clutter is "C".
LIKE_A_CODE = re.compile(r"[0-9a-z*]{4}(-[0-9a-z*]{3}){3}", re.I)
# What a spreadsheet exports for a formula that failed, in English and German.
ERRORS = ("#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#nv", "#bezug!", "#wert!")
NOTHING = frozenset({"", "-", "\\n", "na", "n/a", "nan", "<na>", "null", *ERRORS})
TITLE_ROWS = 20
SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Column:
    number: int
    name: str
    example: str

    @property
    def headed_as_labels(self) -> bool:
        heading = _squeezed(self.name)
        return _role(heading) == "label" or bool(LIKE_A_LABEL.search(heading))

    def __str__(self) -> str:
        return (
            f"{self.number} ({self.name})" if self.name else f"{self.number} ({self.example}, ...)"
        )


class AmbiguousColumns(LabelFileError):
    """Several ``columns`` could hold the ids or the labels, so the user has to pick."""

    def __init__(self, role: Literal["id", "label"], columns: Sequence[Column]) -> None:
        self.role, self.columns = role, list(columns)
        super().__init__(
            f"The {role}s could be in column {' or '.join(map(str, columns))}. "
            f"Choose one with --{role}-column."
        )


def find_header(table: Iterable[Row], choices: Sequence[Choice]) -> int | None:
    """The index of the row with the most known headings. What lies above it is a title."""
    rows = list(islice(table, SAMPLE_ROWS))
    named = {_squeezed(choice) for choice in choices if choice and not str(choice).isdigit()}

    def headings(row: Row) -> int:
        cells = [_squeezed(cell) for cell in row.cells]
        if len(cells) < 2 or any(map(PICTURE_SUFFIX.search, row.cells)):
            return 0
        known = sum(cell in named or _role(cell) is not None for cell in cells)
        # In "7,class" the word is a label.
        return 0 if known == 1 and any(map(str.isdigit, row.cells)) else known

    counts = [headings(row) for row in rows[:TITLE_ROWS]]
    if any(counts):
        return counts.index(max(counts))
    return _header_in_other_words(rows)


def _header_in_other_words(rows: Sequence[Row]) -> int | None:
    """The row above the first whose id has a digit or an extension, if all below have one."""

    def has_id(row: Row) -> bool:
        return any(re.search(r"\d", cell) or PICTURE_SUFFIX.search(cell) for cell in row.cells)

    wide = [index for index, row in enumerate(rows) if len(row.cells) > 1]
    without = [index for index in wide[:TITLE_ROWS] if not has_id(rows[index])]
    if without and (below := [index for index in wide if index > without[-1]]):
        return without[-1] if len(below) >= len(without) else None
    return None


class Columns:
    """Tells the columns of a table apart by heading and content. Indices count from 0."""

    def __init__(self, header: Row | None, body: Iterable[Row], count: int) -> None:
        spaced = islice(body, 0, None, count // SAMPLE_ROWS + 1)
        sample = [row for row in spaced if len(row.cells) > 1]
        width = len(header.cells) if header else max(len(row.cells) for row in body)
        self.names = [header.cell(index) if header else "" for index in range(width)]
        self.values = [
            [row.cell(index) for row in sample or body if row.cell(index).lower() not in NOTHING]
            for index in range(width)
        ]
        self.filled = [index for index in range(width) if self.values[index]]

    def described(self, indices: Sequence[int]) -> list[Column]:
        return [Column(i + 1, self.names[i], next(iter(self.values[i]), "")) for i in indices]

    def headed(self, role: str) -> list[int]:
        return [i for i, name in enumerate(self.names) if _role(_squeezed(name)) == role]

    def chosen(self, choice: str | int) -> int:
        for index, name in enumerate(self.names):
            if name and _squeezed(name) == _squeezed(choice):
                return index
        if re.fullmatch(r"\d{1,9}", str(choice)) and 1 <= int(choice) <= len(self.names):
            return int(choice) - 1
        columns = ", ".join(map(str, self.described(range(len(self.names)))))
        raise LabelFileError(f"There is no column {choice}. The columns are {columns}.")

    def ids(self, taken: int | None, is_image: Callable[[str], bool] | None) -> int:
        free = [index for index in self.filled if index != taken]
        headed = [index for index in self.headed("id") if index in free]
        others = {index for role in ("label", "patient", "split") for index in self.headed(role)}
        free = [index for index in free if index not in others] or free
        if not free:
            raise LabelFileError("A label file needs a column of image ids and one of labels.")
        if is_image:
            free = _best(free, lambda index: sum(map(is_image, set(self.values[index]))))
        free = _best(free, lambda index: index in headed)
        free = _best(free, lambda index: self._mostly(PICTURE_SUFFIX.search, index))
        free = _best(free, lambda index: not self._mostly(LIKE_A_CODE.fullmatch, index))
        if len(free) > 1 and free[0] in headed:
            raise AmbiguousColumns("id", self.described(free))
        return _best(free, lambda index: len(set(self.values[index])))[0]

    def labels(self, ids: int) -> int | None:
        """None if the other columns are about the patient or the split."""
        headed = [index for index in self.headed("label") if index != ids]
        free = [index for index in headed if index in self.filled] or headed
        if not free:
            free = [index for index in self.filled if index != ids and self._may_label(index)]
            free = _best(free, lambda index: self._mostly(LIKE_A_CODE.fullmatch, index))
            free = _best(free, lambda index: self.described([index])[0].headed_as_labels)
        if len(free) > 1:
            raise AmbiguousColumns("label", self.described(free))
        if not (free or self.headed("patient") or self.headed("split")):
            columns = ", ".join(map(str, self.described(self.filled)))
            raise LabelFileError(
                f"No column holds labels. The columns are {columns}; name one with --label-column."
            )
        return free[0] if free else None

    def _may_label(self, index: int) -> bool:
        name = _squeezed(self.names[index])
        dicom_names = self._mostly(lambda value: "^" in value, index)
        return _role(name) is None and not PERSONAL.search(name) and not dicom_names

    def _mostly(self, test: Callable[[str], object], index: int) -> bool:
        return 2 * sum(bool(test(value)) for value in self.values[index]) > len(self.values[index])


def _best(indices: list[int], merit: Callable[[int], int]) -> list[int]:
    merits = [merit(index) for index in indices]
    return [index for index, value in zip(indices, merits, strict=True) if value == max(merits)]


def _squeezed(heading: str | int) -> str:
    return re.sub(r"[\W_]", "", str(heading).casefold())


def _role(heading: str) -> str | None:
    return next((role for role, names in HEADINGS.items() if names.fullmatch(heading)), None)
