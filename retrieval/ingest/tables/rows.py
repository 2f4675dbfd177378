"""Reads what one row of a table says: labels, facts, findings, outlines and notes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cache, lru_cache

from features.codes import parse_code
from features.imaging.facts import view_named
from retrieval.core.tables import TableError, squeezed, terms_of, value_of
from retrieval.ingest.tables import values
from retrieval.ingest.tables.outlines import Drawn, outline_reader
from retrieval.ingest.tables.roles import Column, Mapping, Role, Sheet
from retrieval.ingest.tables.suggestions import FACT_ROLES, headed_as
from retrieval.ingest.tables.vocabulary import DENIAL, NO_FINDING, is_finding

#: A column of free text may list thousands of findings. So many are absent where not listed.
MOST_IMPLIED = 200
#: Stands among a row's findings for all those that its list does not name.
ANY_OTHER = "*"


class Said(IntEnum):
    UNLISTED = auto()
    ABSENT = auto()
    UNCERTAIN = auto()
    PRESENT = auto()


Statements = tuple[tuple[str, Said], ...]


@dataclass(slots=True)
class Row:
    labels: list[str] = field(default_factory=list)
    #: Labels from a column of views, which go below the others.
    views: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    facts: list[tuple[Role, str]] = field(default_factory=list)
    findings: Statements = ()
    outlines: list[tuple[str, Drawn]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class RowReader:
    """Reads a sheet's rows. Each different cell of a column is worked out once."""

    def __init__(self, sheet: Sheet, mapping: Mapping, titled_notes: bool = False) -> None:
        self.sheet, self.mapping, self.titled_notes = sheet, mapping, titled_notes
        #: An export says what is absent, so nothing in it has to be interpreted.
        self.exported = bool(sheet.having(Role.ABSENT))
        self.renames = {squeezed(value_of(old)): new for old, new in mapping.renames.items()}
        #: The first line and the number of cells that were not understood, by column.
        self.unread: dict[Column, list[int]] = {}
        self.labels = [self._label_reader(column) for column in sheet.having(Role.LABEL)]
        self.facts = [
            (column, role, self._fact_reader(column, role))
            for role in (Role.PATIENT, Role.STUDY, *FACT_ROLES)
            for column in sheet.having(role) or self._implied(role)
        ]
        self.outlines, self.has_outlines = outline_reader(sheet), sheet.has_outlines
        self.notes, self.sources = sheet.having(Role.NOTE), sheet.having(Role.SOURCE)
        #: The findings that it can state, and the names that other tables have for them.
        self.names: dict[str, None] = {}
        self.overflows = False
        self.aliases: dict[str, str] = {}
        self.finding_columns = sheet.having(Role.FINDING, Role.ABSENT)
        self._finding_readers = list(map(self._finding_reader, self.finding_columns))
        self._findings = lru_cache(1000)(self._findings_in)

    def row(self, index: int) -> Row:
        row = Row(findings=self._findings(*[c.cells[index] for c in self.finding_columns]))
        for column, of_views, read in self.labels:
            (row.views if of_views else row.labels).extend(read(column.cells[index]))
        for column, role, read_fact in self.facts:
            if fact := read_fact(column.cells[index]):
                row.facts.append((role, fact))
        for column in self.sources:
            row.sources += column.cells[index].split("|")
        for column in self.notes:
            if (text := column.cells[index]) and (self.exported or value_of(text)):
                titled = self.titled_notes and column.heading
                row.notes.append(f"{column.heading}: {text}" if titled else text)
        if self.has_outlines and (drawn := list(self.outlines(index))):
            own = [name for name, said in row.findings if said is Said.PRESENT]
            for name, outline in drawn:
                row.outlines += [(each, outline) for each in ([name] if name else own or [""])]
        return row

    def _implied(self, role: Role) -> list[Column]:
        """Files may be named by their patient."""
        ids = self.sheet.having(Role.IMAGE) if role is Role.PATIENT else []
        return [column for column in ids if headed_as(column) is Role.PATIENT]

    def _renamed(self, text: str) -> str:
        return self.renames.get(squeezed(value_of(text)), text) if self.renames else text

    def _terms(self, cell: str) -> tuple[str, ...]:
        terms = (cell,) if parse_code(cell) else terms_of(cell)
        return tuple(filter(None, map(self._renamed, terms)))

    def _title(self, column: Column) -> str:
        return self._renamed(column.heading or f"column {column.number}")

    def _refusal(self, column: Column, cell: str, why: str) -> TableError:
        line = self.sheet.table.lines[column.cells.index(cell)]
        return TableError(f"{self.sheet.name}: Line {line}: {why}")

    def _refuse_rounded(self, column: Column) -> None:
        if cell := next(filter(values.ROUNDED.fullmatch, column.cells), None):
            why = f"a spreadsheet has rounded a number to {cell}. Save the column as text."
            raise self._refusal(column, cell, why)

    def _label_reader(self, column: Column) -> tuple[Column, bool, Callable[[str], Sequence[str]]]:
        self._refuse_rounded(column)
        if column.heading and headed_as(column) is not Role.LABEL and values.holds_flags(column):
            title = [self._title(column)]
            yes = {cell for cell in column.values if values.FLAGS[values.flag_key(cell)]}
            return column, bool(view_named(title[0])), lambda cell: title if cell in yes else ()
        of_views = column.share(lambda cell: view_named(self._renamed(cell))) > 0.5
        return column, of_views, cache(self._terms)

    def _fact_reader(self, column: Column, role: Role) -> Callable[[str], str]:
        read = values.reader(column, role, self.mapping.date_order)
        fact = cache(lambda cell: read(self._renamed(cell) if role in FACT_ROLES else cell))
        if role not in FACT_ROLES:
            self._refuse_rounded(column)
            return fact
        flags = values.headed_fact(column, role)
        cells = set(filter(value_of, {column.cells[row] for row in self.sheet.files}))
        if not flags and (unread := {cell for cell in cells if not fact(cell)}):
            rows = [row for row in self.sheet.files if column.cells[row] in unread]
            cell = column.cells[rows[0]]
            if role is Role.SPLIT:
                why = f'the split "{cell}" is not train, development or test. See --rename.'
                raise self._refusal(column, cell, why)
            self.unread[column] = rows
        return fact

    def _finding_reader(self, column: Column) -> Callable[[str], Statements | None]:
        """A cell gives None where it says that there is no finding at all."""
        title = finding_name(self._title(column))
        if (
            values.holds_flags(column)
            and not self.exported
            and (column.values or is_finding(title))
        ):
            return self._flag_reader(title)
        listed = Said.ABSENT if column.role is Role.ABSENT else Said.PRESENT
        literal = self.exported
        graded = not literal and column.share(lambda cell: values.number(cell) is not None) == 1

        @cache
        def stated(cell: str) -> dict[str, Said]:
            found = {}
            for term in self._terms(cell):
                for name in map(finding_name, [term] if literal else _apart(term)):
                    denied = name.removeprefix("no ")
                    if literal:
                        found[name] = listed
                    elif graded and values.number(name) is not None:
                        found[f"{title} {name}"] = listed
                    elif NO_FINDING.fullmatch(name):
                        found[""] = Said.ABSENT
                    elif (flag := values.FLAGS.get(name, "")) != "":
                        found |= {} if flag is None else {title if flag else "": listed}
                    elif denied != name and "/" not in name:
                        found[denied] = Said.ABSENT
                    else:
                        found[name] = listed
            return found

        counts = Counter[str]()
        for cell, rows in column.values.items():
            counts.update(dict.fromkeys(stated(cell), rows))
        says_none = bool(counts.pop("", 0))
        self.names |= dict.fromkeys(counts)
        self.overflows |= len(counts) > MOST_IMPLIED and not literal
        blank_is_none = self._blank_is_absent(says_none)
        # A table of boxes shows only some findings, unless it also has rows without any.
        partial = self.sheet.has_outlines and not (says_none or "" in column.cells)
        common = [name for name, _ in counts.most_common(MOST_IMPLIED)]
        if not (graded or self.sheet.has_outlines):
            common.append(ANY_OTHER)
        unlisted = {} if literal or partial else dict.fromkeys(common, Said.UNLISTED)

        def read(cell: str) -> Statements:
            was_read = stated(cell) or (blank_is_none and cell in ("", "-", "[]"))
            found = unlisted | stated(cell) if was_read else {}
            return tuple(pair for pair in found.items() if pair[0])

        return read

    def _flag_reader(self, title: str) -> Callable[[str], Statements | None]:
        if NO_FINDING.fullmatch(title):
            return lambda cell: None if values.FLAGS.get(values.flag_key(cell)) else ()
        if denial := DENIAL.fullmatch(title):
            # A 0 under "negative for pneumonia" may only mean that the reader was unsure.
            self.names[name := denial[1] or denial[2]] = None
            absent = ((name, Said.ABSENT),)
            return lambda cell: absent if values.FLAGS.get(values.flag_key(cell)) else ()
        self.names[title] = None
        group = [column for column in self.finding_columns if values.holds_flags(column)]
        flags = {values.FLAGS[values.flag_key(cell)] for column in group for cell in column.values}
        blank = ((title, Said.UNLISTED),) if flags and self._blank_is_absent(False in flags) else ()
        doubt = {"present": Said.PRESENT, "absent": Said.ABSENT}.get(self.mapping.uncertain)
        meanings = {True: Said.PRESENT, False: Said.ABSENT, None: doubt or Said.UNCERTAIN}

        @cache
        def read(cell: str) -> Statements:
            if key := values.flag_key(cell):
                return ((title, meanings[values.FLAGS[key]]),)
            return blank if cell in ("", "-") else ()

        return read

    def _blank_is_absent(self, can_say_no: bool) -> bool:
        """Where a table has a way of saying no, a blank is something else."""
        return self.mapping.blank == "absent" or not (self.mapping.blank or can_say_no)

    def _findings_in(self, *cells: str) -> Statements:
        read = [reader(cell) for reader, cell in zip(self._finding_readers, cells, strict=True)]
        found = [pair for some in read for pair in some or ()]
        if None in read:
            found += [(name, Said.UNLISTED) for name in self.names]
        return tuple((self.aliases.get(name, name), said) for name, said in found)


def finding_name(finding: str) -> str:
    return " ".join(finding.lower().split())


def _apart(term: str) -> list[str]:
    """ "Effusion, Mass" is two findings, and "fracture, healed" is one."""
    parts = [part.strip() for part in term.split(",")]
    return parts if all(map(is_finding, parts)) else [term]
