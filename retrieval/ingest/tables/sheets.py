"""Reads an import's tables, finds the files of their rows, and settles every column's role."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from retrieval.archive.label_files import EXPORTED, EXPORTED_OUTLINES, SPLITS
from retrieval.core.tables import TableError, read_tables, squeezed, unpacked
from retrieval.ingest.tables import suggestions, values
from retrieval.ingest.tables.matching import Files, link
from retrieval.ingest.tables.outlines import COCO_ROLES, YOLO, coco_table, is_json
from retrieval.ingest.tables.roles import (
    Column,
    Mapping,
    Question,
    Role,
    Sheet,
    is_named_like_labels,
)
from retrieval.ingest.tables.vocabulary import words

NO_YOLO = "YOLO annotations are not read. Export them as COCO, or as a table of boxes."
#: Naming a column for one of these ends the suggestions for that role in all tables.
TEXT_ROLES = (Role.LABEL, Role.FINDING)


class TableFile(NamedTuple):
    name: str
    data: bytes
    #: The admin named it, as a table or as outlines.
    given: bool = False
    of_outlines: bool = False


@dataclass
class Sheets:
    """The tables of an import. After a TableError it holds as much as was found out."""

    used: list[Sheet] = field(default_factory=list)
    #: The reason for each file that is not used.
    unused: dict[str, str] = field(default_factory=dict)
    #: What the admin should know about how they were read.
    notices: list[str] = field(default_factory=list)

    def read(
        self,
        sources: Sequence[TableFile],
        files: Files,
        mapping: Mapping,
        has_headers: bool = False,
    ) -> None:
        """``has_headers`` says that most images are DICOM. Raises TableError."""
        for source in sources:
            self.used += self._opened(source, mapping, files)
        self._drop_exported_outlines()
        missing = _choose(self.used, mapping)
        for sheet in self.used:
            suggestions.suggest_ids(sheet, _settled(sheet, mapping))
        link(self.used, files)
        self._drop_unlinked(files)
        if missing:
            listed = "; ".join(f"{s.name}: {', '.join(map(str, s.columns))}" for s in self.used)
            there = f"The columns are in {listed}." if listed else "No table names these images."
            raise TableError(f"There is no column {missing[0][:100]}. {there}")
        # Beside a file that is named for its labels, other tables only add facts and findings.
        labelled = False
        for sheet in sorted(self.used, key=lambda sheet: not sheet.is_label_file):
            later = {Role.LABEL} if labelled and not sheet.is_label_file else set()
            suggestions.suggest(sheet, _settled(sheet, mapping) | later, has_headers)
            labelled |= sheet.is_label_file and bool(sheet.having(Role.LABEL))
        self._name_splits()
        for sheet in self.used:
            self._check(sheet, mapping)

    def masks(self, files: Files) -> set[str]:
        """The files that a column of masks names, unless a row is about them too."""
        named = (
            files.named(cell, sheet.name.rpartition("/")[0])
            for sheet in self.used
            for column in sheet.having(Role.MASK)
            for cell in column.values
        )
        if not (masks := {path for paths, _, unsure in named if not unsure for path in paths}):
            return masks
        by_name = (sheet for sheet in self.used if sheet.way == "name")
        return masks - {path for s in by_name for paths in s.files.values() for path in paths}

    def _opened(self, source: TableFile, mapping: Mapping, files: Files) -> list[Sheet]:
        name, data, given, of_outlines = source
        path = PurePosixPath(name.lower())
        references = {squeezed(ref) for refs in mapping.columns.values() for ref in refs}
        named = {key for key in references if key and not key.isdigit()}
        try:
            if len(data) < 100_000 and YOLO.fullmatch(data) and (given or path.suffix == ".txt"):
                if NO_YOLO not in self.notices:
                    self.notices.append(NO_YOLO)
                raise TableError(NO_YOLO)
            if not given and path.suffix in (".txt", ".json") and files.has_name(path.stem):
                raise TableError("It belongs to one image, and is no table.")
            if is_json(data := unpacked(data)):
                sheet = Sheet(name, coco_table(data), given, of_outlines)
                for column in sheet.columns[2:]:
                    column.role = COCO_ROLES[column.heading]
                return [sheet]
            tables = read_tables(data, lambda c: squeezed(c) in named or suggestions.is_heading(c))
        except TableError as error:
            is_table = path.suffix not in (".txt", ".json")
            if given or (is_table and is_named_like_labels(name)):
                raise TableError(f"{name}: {error}") from error
            self.unused[name] = str(error)
            if is_table or is_named_like_labels(name):
                self.notices.append(f"{name} is not used. {error}")
            return []
        return [Sheet(name, table, given, of_outlines) for table in tables]

    def _drop_exported_outlines(self) -> None:
        """A cohort's manifest has them too, and needs no guess at what their names mean."""
        exports = [sheet for sheet in self.used if sheet.table.headings == list(EXPORTED)]
        twins = {str(PurePosixPath(sheet.name).with_name(EXPORTED_OUTLINES)) for sheet in exports}
        for sheet in [sheet for sheet in self.used if sheet.name in twins and not sheet.given]:
            self.used.remove(sheet)
            self.unused[sheet.name] = "The manifest beside it has the same outlines."

    def _drop_unlinked(self, files: Files) -> None:
        """Of a workbook, the first sheet that names images is read, which passes over its cover."""
        best: dict[str, Sheet] = {}
        for sheet in sorted(self.used, key=lambda s: (not s.keys, len(s.columns) < 2)):
            if (first := best.setdefault(sheet.name, sheet)) is not sheet and sheet.keys:
                self.notices.append(f"{first.name}: Only its first sheet about images is read.")
        self.used = [sheet for sheet in self.used if best[sheet.name] is sheet]
        any_fits = any(sheet.keys for sheet in self.used)
        for sheet in [sheet for sheet in self.used if not sheet.keys]:
            if sheet.given or (sheet.is_label_file and not any_fits):
                ids = (sheet.having(Role.IMAGE) or sheet.columns)[0]
                raise TableError(
                    f"{sheet.name} fits no file: column {ids} starts with "
                    f"{ids.cells[0][:100]!r}, and the first file is {files.paths[0]!r}. "
                    "Name the right column with --id-column, or leave it out with --ignore-table."
                )
            self.used.remove(sheet)
            self.unused[sheet.name] = "None of its columns names these images."
            if not sheet.name.lower().endswith(".txt"):
                self.notices.append(f"{sheet.name} is not used: no column names these images.")

    def _name_splits(self) -> None:
        """A lone test.csv may be anybody's trial, but beside train.csv it is a split."""
        named = {}
        for sheet in self.used:
            found = [SPLITS[word] for word in words(sheet.file_name) if word in SPLITS]
            if found and set(found) != {"train", "test"}:
                named[id(sheet)] = found[0]
        for sheet in self.used:
            if len(set(named.values())) > 1 or len(sheet.columns) == 1:
                sheet.split = named.get(id(sheet), "")

    def _check(self, sheet: Sheet, mapping: Mapping) -> None:
        for column in sheet.having(Role.DATE):
            try:
                values.reader(column, Role.DATE, mapping.date_order)
            except TableError as error:
                if column.chosen:
                    raise TableError(f"{sheet.name}: {error}") from error
                column.role = Role.IGNORED
                self.notices.append(f"{sheet.name}: Its dates are not kept. {error}")
        if sheet.of_outlines and not sheet.has_outlines:
            raise TableError(
                f"{sheet.name} has no boxes. Head them x, y, width and height, or x_min, y_min, "
                "x_max and y_max, or name them with --column."
            )
        left = [c for c in sheet.having(Role.IGNORED) if any(c.cells) and not c.chosen]
        idle = all(column.role in (Role.IGNORED, Role.IMAGE) for column in sheet.columns)
        if left and idle and sheet.is_label_file and (sheet.given or sheet.way == "name"):
            raise Question(
                f"{sheet.name}: No column holds labels. The others are "
                f"{', '.join(map(str, left))}. Name one with --label-column or --finding-column.",
                label_column=[(str(column.number), str(column)) for column in left],
            )
        if sheet.has_outlines and not sheet.having(*TEXT_ROLES):
            if Role.FINDING not in mapping.constants:
                self.notices.append(
                    f"{sheet.name}: Its boxes are not kept, as no column says what they show. "
                    "Name one with --finding-column."
                )
        elif left and idle:
            self.notices.append(
                f"{sheet.name}: Nothing is kept of column {', '.join(map(_place, left))}. "
                "Give it a role with --label-column or --finding-column."
            )
        if sheet.table.legacy and sheet.having(*TEXT_ROLES, Role.NOTE):
            _check_code_page(sheet)
            self.notices.append(f"{sheet.name} is not UTF-8, and was read as Windows-1252.")


def _choose(sheets: list[Sheet], mapping: Mapping) -> list[str]:
    """Gives the columns that the admin named their roles. Returns the names that fit none."""
    main = [sheet for sheet in sheets if sheet.is_label_file and not sheet.of_outlines] or sheets
    missing = []
    # A column that is named twice keeps the role that comes first in Role, unless that is none.
    for role in sorted(
        mapping.columns, key=lambda r: (r is not Role.IGNORED, -list(Role).index(r))
    ):
        for reference in mapping.columns[role]:
            by_number = re.fullmatch(r"\d+(\.\.\d+)?", reference)
            columns = [
                c for sheet in (main if by_number else sheets) for c in sheet.named(reference)
            ]
            for column in columns:
                if column.chosen and column.role is not Role.IGNORED:
                    column.further.add(column.role)
                column.role, column.chosen = role, True
            if not columns and role is not Role.IGNORED:
                missing.append(reference)
    return missing


def _place(column: Column) -> str:
    """A notice outlasts the preview, so it quotes no cell."""
    return str(column) if column.heading else str(column.number)


def _settled(sheet: Sheet, mapping: Mapping) -> set[Role]:
    named = {role for role in TEXT_ROLES if mapping.columns.get(role)}
    return named - {Role.FINDING} if sheet.of_outlines or sheet.has_outlines else named


def _check_code_page(sheet: Sheet) -> None:
    """Text in another code page turns into runs of accents, or into words with signs in them."""
    garbled = re.compile(r"[À-ÿ]{4}|\b[À-ÿ]{3}\b|[¿¡£¥¯¹¼¾¦ª¤][a-zà-ÿ]|[a-z]³[a-z]|[a-z][¿¹¾]")

    def cells() -> Iterator[tuple[int, str]]:
        for column in sheet.having(*TEXT_ROLES, Role.NOTE):
            yield from zip(sheet.table.lines, column.cells, strict=True)

    for line, cell in cells():
        if not cell.isascii() and garbled.search(cell):
            raise TableError(
                f"{sheet.name}: Line {line} reads {cell[:40]!r}, so the file is in another code "
                "page than Windows-1252. Save it as CSV (UTF-8)."
            )
