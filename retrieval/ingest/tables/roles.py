"""The roles that columns and parts of paths can have, and an admin's mapping onto them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

from retrieval.core.tables import NOTHING, Table, TableError, squeezed

#: A test of a column's values tries about so many rows.
SAMPLE = 2000


class Role(StrEnum):
    IGNORED = "ignored"
    IMAGE = "image"
    LABEL = "label"
    FINDING = "finding"
    NOTE = "note"
    PATIENT = "patient"
    STUDY = "study"
    DATE = "date"
    TIME = "time"
    VIEW = "view"
    SIDE = "side"
    SEX = "sex"
    AGE = "age"
    SPLIT = "split"
    #: The files that it names are masks or crops, and are left out.
    MASK = "mask"
    LEFT = "left"
    TOP = "top"
    RIGHT = "right"
    BOTTOM = "bottom"
    #: Of the box, or of the picture if the box has a right and a bottom.
    WIDTH = "width"
    HEIGHT = "height"
    OUTLINE = "outline"
    ABSENT = "absent"
    #: Who gave the labels.
    SOURCE = "source"


BOX = (Role.LEFT, Role.TOP, Role.RIGHT, Role.BOTTOM, Role.WIDTH, Role.HEIGHT)
#: The roles that a part of a path or a constant can have.
SIMPLE = tuple(Role)[2:14]


class Question(TableError):
    """The admin has to choose. ``choices`` has, by option, the (value, text) pairs to pick from."""

    def __init__(self, message: str, **choices: list[tuple[str, str]]) -> None:
        super().__init__(message)
        self.choices = choices


@dataclass(frozen=True)
class Mapping:
    """What the admin has said. Whatever it leaves open is suggested."""

    #: By role: headings, numbers from 1 or ranges "A..B", each perhaps after "TABLE:".
    columns: dict[Role, list[str]] = field(default_factory=dict)
    #: What holds for every image.
    constants: dict[Role, str] = field(default_factory=dict)
    #: Such as "{split}/{patient}/*". It is matched against the end of each path.
    path_pattern: str = ""
    #: Other words for cells and headings.
    renames: dict[str, str] = field(default_factory=dict)
    #: What a blank finding means: "absent", "unknown", or "" to go by the table.
    blank: str = ""
    #: What -1 means: "present", "absent", or "" for not known.
    uncertain: str = ""
    #: "dmy" or "mdy", for dates such as 01/02/2024.
    date_order: str = ""


@dataclass(eq=False)
class Column:
    number: int
    heading: str
    cells: list[str]
    role: Role = Role.IGNORED
    #: The admin gave it its role.
    chosen: bool = False
    #: The other roles that the admin gave it.
    further: set[Role] = field(default_factory=set)

    def __str__(self) -> str:
        return f"{self.number} ({self.heading or next(iter(self.values), '') + ', ...'})"

    @cached_property
    def key(self) -> str:
        return squeezed(self.heading)

    @cached_property
    def values(self) -> dict[str, int]:
        """How many rows have each value, in the order of the table."""
        return _counted(self.cells)

    @cached_property
    def _sample(self) -> dict[str, int]:
        spaced = _counted(self.cells[:: len(self.cells) // SAMPLE + 1])
        return spaced or dict(islice(self.values.items(), SAMPLE))

    def share(self, test: Callable[[str], object]) -> float:
        """The part of its values that pass, weighted by their rows."""
        sample = self._sample.items()
        return sum(n for value, n in sample if test(value)) / (sum(n for _, n in sample) or 1)


@dataclass(eq=False)
class Sheet:
    """A table of an import, with a role for each column."""

    #: Its path inside the source, or the bare name of a file from elsewhere.
    name: str
    table: Table
    #: The admin named the file, as a table or else as outlines.
    given: bool = False
    of_outlines: bool = False
    #: The columns that tell which files a row is about, and how they do.
    keys: list[Column] = field(default_factory=list)
    way: str = ""
    #: The split that its own name gives its rows.
    split: str = ""
    #: The files of each row that fits some, by the row's index.
    files: dict[int, Sequence[str]] = field(default_factory=dict)
    #: The ids that fit no file, or several, each with the reason.
    unmatched: dict[str, str] = field(default_factory=dict)

    @cached_property
    def columns(self) -> list[Column]:
        pairs = zip(self.table.headings, self.table.columns, strict=True)
        return [Column(number, *pair) for number, pair in enumerate(pairs, 1)]

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.name).name

    @property
    def is_label_file(self) -> bool:
        """Whether the admin, or its own name, says that it is about the images."""
        return self.given or is_named_like_labels(self.name)

    @property
    def has_outlines(self) -> bool:
        return bool(self.having(Role.OUTLINE, Role.LEFT))

    def having(self, *roles: Role) -> list[Column]:
        return [c for c in self.columns if c.role in roles or not c.further.isdisjoint(roles)]

    def named(self, reference: str) -> list[Column]:
        """The columns that an entry of ``Mapping.columns`` means in this table."""
        if found := self._one(reference):
            return [found]
        table, _, rest = reference.partition(":")
        if rest and table in (self.name, self.file_name):
            return self.named(rest)
        first, last = (self._one(end) for end in reference.partition("..")[::2])
        return self.columns[first.number - 1 : last.number] if first and last else []

    def _one(self, reference: str) -> Column | None:
        def found() -> Iterator[Column]:
            yield from (c for c in self.columns if c.heading and c.heading == reference)
            yield from (c for c in self.columns if c.key and c.key == squeezed(reference))
            if re.fullmatch(r"[1-9]\d{0,8}", reference):
                yield from self.columns[int(reference) - 1 : int(reference)]

        return next(found(), None)


def _counted(cells: list[str]) -> dict[str, int]:
    counts = Counter(cells)
    for cell in [cell for cell in counts if len(cell) < 9 and cell.lower() in NOTHING]:
        del counts[cell]
    return counts


def is_named_like_labels(path: str) -> bool:
    return bool(re.search(r"(label|truth|annotation)[^/]*$", path, re.IGNORECASE))
