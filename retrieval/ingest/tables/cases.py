"""Gathers what all rows, paths and constants say about each file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from features.codes import parse_code
from features.imaging.facts import narrowest_view, view_in_label
from retrieval.core.tables import Table, TableError
from retrieval.ingest.tables.outlines import Drawn
from retrieval.ingest.tables.roles import Mapping, Question, Role, Sheet
from retrieval.ingest.tables.rows import (
    ANY_OTHER,
    MOST_IMPLIED,
    Row,
    RowReader,
    Said,
    Statements,
    finding_name,
)
from retrieval.ingest.tables.suggestions import headed_as

#: The key that each fact has in an image's metadata.
METADATA = {
    Role.VIEW: "view",
    Role.SIDE: "laterality",
    Role.SEX: "sex",
    Role.AGE: "age_band",
    Role.DATE: "study_date",
    Role.TIME: "study_time",
}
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


class Cases:
    """Raises TableError, also while the cases are read."""

    def __init__(self, sheets: Sequence[Sheet], mapping: Mapping, paths: Sheet | None) -> None:
        everything = [*sheets, *filter(None, [paths])]
        titled = len({column.key for s in everything for column in s.having(Role.NOTE)}) > 1
        titled |= any(len(sheet.having(Role.NOTE)) > 1 for sheet in everything)
        self._readers = [RowReader(sheet, mapping, titled) for sheet in everything]
        self._paths = paths
        self._constant = _constant_row(mapping)
        self._constant_facts = _agreed(self._constant.facts)[0]
        _align_names(self._readers)
        self._rows: dict[str, list[tuple[RowReader, int]]] = defaultdict(list)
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
                if headed_as(column) and finding_name(column.heading) in reader.names:
                    yield (
                        f"{reader.sheet.name}: Column {column} gives a finding called "
                        f'"{finding_name(column.heading)}". For a better name, see --rename.'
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


def _constant_row(mapping: Mapping) -> Row:
    headings = list(map(str, mapping.constants))
    sheet = Sheet("All images", Table(headings, [[v] for v in mapping.constants.values()], [1]))
    sheet.files = {0: []}
    for column, role in zip(sheet.columns, mapping.constants, strict=True):
        column.role = role
    reader = RowReader(sheet, mapping)
    for column in reader.unread:
        raise TableError(f"{column.cells[0]!r} is no {column.role}.")
    return reader.row(0)


def _align_names(readers: Sequence[RowReader]) -> None:
    """A table's "fractured" and its outlines' "fracture" are one finding."""
    spellings: dict[str, dict[str, RowReader]] = defaultdict(dict)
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


def _check_labels(path: str, claims: list[tuple[Sheet, Row]]) -> None:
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


def _labels(rows: list[Row], folder_label: str) -> tuple[str, ...]:
    labels = [label for row in rows for label in row.labels] or list(filter(None, [folder_label]))
    views = [view for row in rows for view in row.views]
    if labels and views:
        labels = [a if parse_code(a) else f"{a}/{view}" for a in labels for view in views]
    return tuple(dict.fromkeys(labels or views))


@lru_cache(1000)
def _view_of(labels: tuple[str, ...]) -> str:
    return narrowest_view(map(view_in_label, labels))


def _settled(*rows: Statements) -> tuple[tuple[tuple[str, ...], ...], bool]:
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
