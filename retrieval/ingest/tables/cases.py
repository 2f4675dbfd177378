"""Gathers what all rows, paths and constants say about each file."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from features.codes import parse_code
from features.imaging.facts import narrowest_view, view_in_label, view_named
from retrieval.core.tables import Table, TableError, squeezed, terms_of, value_of
from retrieval.ingest.tables import values
from retrieval.ingest.tables.outlines import Drawn, outline_reader
from retrieval.ingest.tables.roles import Column, Mapping, Question, Role, Sheet
from retrieval.ingest.tables.suggestions import FACT_ROLES, headed_as
from retrieval.ingest.tables.vocabulary import DENIAL, NO_FINDING, is_finding

#: The key that each fact has in an image's metadata.
METADATA = {
    Role.VIEW: "view",
    Role.SIDE: "laterality",
    Role.SEX: "sex",
    Role.AGE: "age_band",
    Role.DATE: "study_date",
    Role.TIME: "study_time",
}
#: A column of free text may list thousands of findings. So many are absent where not listed.
MOST_IMPLIED = 200
#: Stands among a row's findings for all those that its list does not name.
ANY_OTHER = "*"
DISPUTED = "Its rows disagree, so this was left out: {}."


class Case(NamedTuple):
    """What is known about a file before it is read."""

    labels: tuple[str, ...] = ()
    patient: str = ""
    split: str = ""
    #: Its labels are those of its DICOM header.
    from_header: bool = False
    #: For the import's report.
    remark: str = ""
    present: tuple[str, ...] = ()
    notes: str = ""
    absent: tuple[str, ...] = ()
    #: Its findings come from a list, which says that it has no others.
    lists_all: bool = False
    outlines: tuple[tuple[str, Drawn], ...] = ()
    #: As in an image's metadata.
    facts: tuple[tuple[str, str], ...] = ()
    study: str = ""
    #: Who gave each label, where an export says so.
    sources: tuple[str, ...] = ()


class Said(IntEnum):
    UNLISTED = auto()
    ABSENT = auto()
    UNCERTAIN = auto()
    PRESENT = auto()


Findings = tuple[tuple[str, Said], ...]


@dataclass(slots=True)
class _Row:
    labels: list[str] = field(default_factory=list)
    #: Labels from a column of views, which go below the others.
    views: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    facts: list[tuple[Role, str]] = field(default_factory=list)
    findings: Findings = ()
    outlines: list[tuple[str, Drawn]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Reader:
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

    def row(self, index: int) -> _Row:
        row = _Row(findings=self._findings(*[c.cells[index] for c in self.finding_columns]))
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

    def _finding_reader(self, column: Column) -> Callable[[str], Findings | None]:
        """A cell gives None where it says that there is no finding at all."""
        title = _name(self._title(column))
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
                for name in map(_name, [term] if literal else _apart(term)):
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

        def read(cell: str) -> Findings:
            was_read = stated(cell) or (blank_is_none and cell in ("", "-", "[]"))
            found = unlisted | stated(cell) if was_read else {}
            return tuple(pair for pair in found.items() if pair[0])

        return read

    def _flag_reader(self, title: str) -> Callable[[str], Findings | None]:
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
        def read(cell: str) -> Findings:
            if key := values.flag_key(cell):
                return ((title, meanings[values.FLAGS[key]]),)
            return blank if cell in ("", "-") else ()

        return read

    def _blank_is_absent(self, can_say_no: bool) -> bool:
        """Where a table has a way of saying no, a blank is something else."""
        return self.mapping.blank == "absent" or not (self.mapping.blank or can_say_no)

    def _findings_in(self, *cells: str) -> Findings:
        read = [reader(cell) for reader, cell in zip(self._finding_readers, cells, strict=True)]
        found = [pair for some in read for pair in some or ()]
        if None in read:
            found += [(name, Said.UNLISTED) for name in self.names]
        return tuple((self.aliases.get(name, name), said) for name, said in found)


def _name(finding: str) -> str:
    return " ".join(finding.lower().split())


def _apart(term: str) -> list[str]:
    """ "Effusion, Mass" is two findings, and "fracture, healed" is one."""
    parts = [part.strip() for part in term.split(",")]
    return parts if all(map(is_finding, parts)) else [term]


class Cases:
    """Raises TableError, also while the cases are read."""

    def __init__(self, sheets: Sequence[Sheet], mapping: Mapping, paths: Sheet | None) -> None:
        everything = [*sheets, *filter(None, [paths])]
        titled = len({column.key for s in everything for column in s.having(Role.NOTE)}) > 1
        titled |= any(len(sheet.having(Role.NOTE)) > 1 for sheet in everything)
        self._readers = [_Reader(sheet, mapping, titled) for sheet in everything]
        self._paths = paths
        self._constant = _constant_row(mapping)
        self._constant_facts = _agreed(self._constant.facts)[0]
        _align_names(self._readers)
        self._rows: dict[str, list[tuple[_Reader, int]]] = defaultdict(list)
        for reader in self._readers:
            for row, files in reader.sheet.files.items():
                for path in files:
                    self._rows[path].append((reader, row))
        self._settled = lru_cache(1000)(_settled)
        #: Whether tables, the pattern or a constant give labels, so that folders do not.
        self.give_labels = bool(self._constant.labels) or any(r.labels for r in self._readers)

    def close(self) -> None:
        """A reader's caches refer back to it, and would keep its table in memory."""
        for reader in self._readers:
            vars(reader).clear()

    def notices(self) -> Iterator[str]:
        for reader in self._readers:
            if reader.overflows:
                yield (
                    f"{reader.sheet.name} lists over {MOST_IMPLIED} findings. The rarer ones are "
                    "not known where they are not listed."
                )
            for column in reader.finding_columns:
                if headed_as(column) and _name(column.heading) in reader.names:
                    yield (
                        f"{reader.sheet.name}: Column {column} gives a finding called "
                        f'"{_name(column.heading)}". For a better name, see --rename.'
                    )
            for column, rows in reader.unread.items():
                yield (
                    f"{reader.sheet.name}: Column {column} has no {column.role} in "
                    f"{len(rows):,} of its cells, such as {column.cells[rows[0]][:40]!r} in line "
                    f"{reader.sheet.table.lines[rows[0]]}. They are left out; see --rename."
                )

    def of(
        self, path: str, folder_label: str = "", folder_split: str = "", has_header: bool = False
    ) -> Case:
        """A table's facts go before the path's, and those before a constant."""
        claims = [(reader.sheet, reader.row(index)) for reader, index in self._rows.get(path, ())]
        _check_labels(path, claims)
        rows = [*(row for _, row in claims), self._constant]
        listed = [fact for sheet, row in claims if sheet is not self._paths for fact in row.facts]
        facts, disputed = _agreed(listed)
        if claims and claims[-1][0] is self._paths:
            facts = _agreed(claims[-1][1].facts)[0] | facts
        facts = self._constant_facts | facts
        named = {sheet.split for sheet, _ in claims} - {""}
        facts.setdefault(Role.SPLIT, named.pop() if len(named) == 1 else folder_split)
        day, _, time = facts.get(Role.DATE, "").partition(" ")
        facts |= {Role.DATE: day, Role.TIME: facts.get(Role.TIME) or time}

        labels = _labels(rows, folder_label)
        facts.setdefault(Role.VIEW, _view_of(labels))
        (present, absent, doubtful), lists_all = self._settled(*[row.findings for row in rows])
        sole = [name for name, _ in self._constant.findings][:1]
        outlines = {
            (each, drawn): None
            for row in rows
            for name, drawn in row.outlines
            for each in ([name] if name else sole)
        }
        if shown := {name for name, _ in outlines} - set(present):
            present = tuple(sorted({*present, *shown}))
            absent, doubtful = (
                tuple(n for n in some if n not in shown) for some in (absent, doubtful)
            )
        disputed += doubtful
        return Case(
            labels=labels,
            from_header=has_header and not labels,
            sources=tuple(source for row in rows for source in row.sources),
            patient=facts.get(Role.PATIENT, ""),
            study=facts.get(Role.STUDY, ""),
            split=facts[Role.SPLIT],
            facts=tuple((key, facts[role]) for role, key in METADATA.items() if facts.get(role)),
            present=present,
            absent=absent,
            lists_all=lists_all,
            outlines=tuple(outlines),
            notes="\n".join(dict.fromkeys(note for row in rows for note in row.notes)),
            remark=DISPUTED.format(", ".join(disputed)) if disputed else "",
        )


def _constant_row(mapping: Mapping) -> _Row:
    headings = list(map(str, mapping.constants))
    sheet = Sheet("All images", Table(headings, [[v] for v in mapping.constants.values()], [1]))
    sheet.files = {0: []}
    for column, role in zip(sheet.columns, mapping.constants, strict=True):
        column.role = role
    reader = _Reader(sheet, mapping)
    for column in reader.unread:
        raise TableError(f"{column.cells[0]!r} is no {column.role}.")
    return reader.row(0)


def _align_names(readers: Sequence[_Reader]) -> None:
    """A table's "fractured" and its outlines' "fracture" are one finding."""
    spellings: dict[str, dict[str, _Reader]] = defaultdict(dict)
    for reader in sorted(readers, key=lambda reader: reader.sheet.has_outlines):
        for name in reader.names:
            stem = re.sub(r"(?<=[a-z]{4})(e|ed|es|s|ion)$", "", name).replace("_", " ")
            spellings[stem].setdefault(name, reader)
    aliases: dict[str, str] = {}
    for names in spellings.values():
        if len(set(names.values())) > 1:
            aliases |= dict.fromkeys(names, min(names, key=lambda name: name.endswith("ed")))
    for reader in readers:
        reader.aliases = aliases


def _check_labels(path: str, claims: list[tuple[Sheet, _Row]]) -> None:
    """train.csv and test.csv add up, but two tables that label one image may be two opinions."""
    if len(claims) < 2:
        return
    said: dict[str, set[str]] = defaultdict(set)
    for sheet, row in claims:
        if row.labels and not (sheet.given or any(c.chosen for c in sheet.having(Role.LABEL))):
            said[sheet.name].update(label.casefold() for label in row.labels)
    if len({frozenset(labels) for labels in said.values()}) > 1:
        raise Question(
            f"Both {' and '.join(said)} label the same images, and differ on {path}. "
            "Choose one with --labels, or leave one out with --ignore-table.",
            label_file=[(name, name) for name in said],
        )


def _agreed(pairs: list[tuple[Role, str]]) -> tuple[dict[Role, str], list[str]]:
    """Of facts that differ, none is guessed. Returns their roles too."""
    if len(facts := dict(pairs)) == len(pairs):
        return facts, []
    stated = defaultdict(set)
    for role, fact in pairs:
        stated[role].add(fact)
    disputed = []
    for role, found in stated.items():
        if role is Role.VIEW:  # One film may show several views, and that is no fault.
            facts[role] = narrowest_view(found)
        elif len(found) == 1:
            facts[role] = found.pop()
        else:
            facts[role] = ""
            disputed.append(str(role))
    return facts, disputed


def _labels(rows: list[_Row], folder_label: str) -> tuple[str, ...]:
    labels = [label for row in rows for label in row.labels] or list(filter(None, [folder_label]))
    views = [view for row in rows for view in row.views]
    if labels and views:
        labels = [a if parse_code(a) else f"{a}/{view}" for a in labels for view in views]
    return tuple(dict.fromkeys(labels or views))


@lru_cache(1000)
def _view_of(labels: tuple[str, ...]) -> str:
    return narrowest_view(map(view_in_label, labels))


def _settled(*rows: Findings) -> tuple[tuple[tuple[str, ...], ...], bool]:
    """The present, the absent and the disputed findings, and whether a row lists all there are."""
    said = defaultdict(set)
    for row in rows:
        for name, statement in row:
            said[name].add(statement)
    present, absent, disputed = [], [], []
    for name, statements in sorted(said.items()):
        if {Said.PRESENT, Said.ABSENT} <= statements:
            disputed.append(name)
        elif Said.PRESENT in statements:
            present.append(name)
        elif Said.UNCERTAIN not in statements and name != ANY_OTHER:
            absent.append(name)
    return (tuple(present), tuple(absent), tuple(disputed)), ANY_OTHER in said
