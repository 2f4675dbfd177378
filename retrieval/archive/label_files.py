"""What the importer, the export and the scoring of label files have in common. Needs no Django."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from retrieval.core.tables import (
    LIKE_A_CODE,
    PICTURE_SUFFIX,
    WHOLE_NUMBER,
    Table,
    TableError,
    read_tables,
    squeezed,
    terms_of,
    unpacked,
)

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(
        ["development", "dev", "val", "valid", "validate", "validation"], "development"
    ),
    **dict.fromkeys(["test", "testing"], "test"),
}
# These are matched against a heading's letters and digits in lower case.
IMAGE_HEADING = re.compile(
    r"(image|img|file|picture|bild|datei|dicom)s?"
    r"(id|name|path|file|filename|filepath|stem|index|no|nr|uid)?|id|name|path|uid|sopinstanceuid"
)
LABEL_HEADING = re.compile(
    r"(label|class|category|target|klasse|kategorie)(s|es|name|names)?|categories"
    r"|(irma)?codes?|irma|predictions?|predicted|truth|groundtruth"
)
#: The headings of an export, each with the role that it has when it is imported.
EXPORTED = {
    "file": "image",
    "labels": "label",
    "split": "split",
    "source": "source",
    "patient": "patient",
    "study": "study",
    "study_date": "date",
    "study_time": "time",
    "view": "view",
    "laterality": "side",
    "sex": "sex",
    "age_band": "age",
    "findings": "finding",
    "absent_findings": "absent",
    "outlines": "outline",
    "notes": "note",
}
#: The COCO file beside a cohort's manifest.
EXPORTED_OUTLINES = "cohort-outlines.json"
#: Starts a patient or a study that an export gives as the archive's own keyed hash.
HASHED = "hash:"
GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}([ ,.'\u202f]\d{3})+([.,]00?)?")


def image_key(image: str) -> str:
    """What spellings of an id share: "x/03145.PNG" and "3145.0" both give "3145"."""
    name = image.replace("\\", "/").rpartition("/")[2].casefold()
    stem, dot, suffix = name.rpartition(".")
    if dot and PICTURE_SUFFIX.match(dot + suffix):
        name = stem
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
    if not name[-1:].isdecimal():
        return name
    if whole := WHOLE_NUMBER.fullmatch(name):
        name = whole[1]
    elif GROUPED_NUMBER.fullmatch(name):
        name = re.sub(r"[.,]00?$|\D", "", name)
    return name.lstrip("0") or "0" if name.isdecimal() else name


Choice = str | int | None
"""A column's heading, its number from 1, or None to have it found."""


class LabelRow(NamedTuple):
    line: int
    image: str
    labels: tuple[str, ...]


class AmbiguousColumns(TableError):
    def __init__(self, role: str, columns: list[str]) -> None:
        self.columns = columns
        super().__init__(
            f"The {role}s could be in column {' or '.join(columns)}. "
            f"Choose one with --{role}-column."
        )


def read_codes(
    source: Path | str | bytes, ids: Choice = None, codes: Choice = None
) -> list[LabelRow]:
    """A file of ids and IRMA codes, for which no images are at hand. Raises TableError."""
    try:
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise TableError(f"{error.filename} cannot be read: {error.strerror}.") from error
    named = {squeezed(str(choice)) for choice in (ids, codes) if not str(choice or 0).isdigit()}

    def is_heading(cell: str) -> object:
        key = squeezed(cell)
        return key in named or IMAGE_HEADING.fullmatch(key) or LABEL_HEADING.fullmatch(key)

    def mostly(form: re.Pattern[str], at: int) -> bool:
        cells = list(filter(None, table.columns[at][:500]))
        return 2 * sum(bool(form.search(cell)) for cell in cells) > len(cells)

    def headed(form: re.Pattern[str]) -> list[int]:
        return [at for at in free if form.fullmatch(squeezed(table.headings[at]))]

    table = max(read_tables(unpacked(data), is_heading), key=lambda table: len(table.columns) > 1)
    id_at, code_at = (_chosen(table, choice) for choice in (ids, codes))
    free = [
        at for at, cells in enumerate(table.columns) if any(cells) and [at] not in (id_at, code_at)
    ]
    coded = [at for at in free if mostly(LIKE_A_CODE, at) and not mostly(PICTURE_SUFFIX, at)]
    labelled = headed(LABEL_HEADING)
    code_at = code_at or [at for at in labelled if at in coded] or coded or labelled or free[-1:]
    free = [at for at in free if at not in code_at]
    files = [at for at in free if mostly(PICTURE_SUFFIX, at)]
    id_at = id_at or files[:1] or headed(IMAGE_HEADING) or free[:1]
    if not (id_at and code_at):
        raise TableError("It needs a column of image ids and one of codes.")
    for role, found in (("label", code_at), ("id", id_at)):
        if len(found) > 1:
            raise AmbiguousColumns(role, [_described(table, at) for at in found])
    terms = map(terms_of, table.columns[code_at[0]])
    return list(map(LabelRow, table.lines, table.columns[id_at[0]], terms))


def _chosen(table: Table, choice: Choice) -> list[int]:
    if not choice:
        return []
    for at, heading in enumerate(table.headings):
        if squeezed(str(choice)) in (squeezed(heading) or None, str(at + 1)):
            return [at]
    listed = ", ".join(_described(table, at) for at in range(len(table.columns)))
    raise TableError(f"There is no column {choice}. The columns are {listed}.")


def _described(table: Table, at: int) -> str:
    return f"{at + 1} ({table.headings[at] or table.columns[at][0] + ', ...'})"
