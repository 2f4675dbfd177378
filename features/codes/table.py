"""A code table: the tree of each axis, with the names of its nodes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from features.codes.syntax import AXES, UNSPECIFIED, Level, is_clutter, parse_code, split

_HEADING = re.compile(r"\*+ *(\w+) *\*+")
_NODE = re.compile(r"\[([0-9a-z]+)\](.*)")


@dataclass(frozen=True)
class CodeTable:
    """The name of each node by axis and prefix, such as ``("anatomy", "94")``."""

    names: dict[tuple[str, str], str] = field(hash=False)

    @classmethod
    def parse(cls, text: str) -> "CodeTable":
        """Read a table in ImageCLEF's format. Raises ValueError."""
        names: dict[tuple[str, str], str] = {}
        axis = None
        for number, line in enumerate(map(str.strip, text.lstrip("\ufeff").splitlines()), 1):
            if (heading := _HEADING.fullmatch(line)) and heading[1].lower() in AXES:
                axis = Level(heading[1].lower())
            elif (node := _NODE.fullmatch(line)) and axis and len(node[1]) <= AXES[axis]:
                names[axis.value, node[1]] = node[2].strip()
            elif line:
                expected = f"a {axis} entry such as '[1] name'" if axis else "'*** technique ***'"
                raise ValueError(
                    f"Line {number} of the code table should be {expected}, not {line[:60]!r}."
                )
        if missing := [axis for axis in AXES if not any(axis == key[0] for key in names)]:
            raise ValueError(f"The code table has no entries for {', '.join(missing)}.")
        return cls(names)

    @classmethod
    def from_codes(cls, codes: Iterable[str]) -> "CodeTable":
        """The nameless tree that the codes span. Labels that are no codes are passed over."""
        return cls(
            {
                (axis.value, value[:depth]): ""
                for code in filter(None, map(parse_code, set(codes)))
                for axis, value in split(code).items()
                if not is_clutter(value)
                for depth in range(1, len(value) + 1)
            }
        )

    def branching(self, axis: str, prefix: str) -> int:
        """The number of children of a node, "unspecified" included: 1 below a leaf."""
        return self._specified_children[axis, prefix] + 1

    @cached_property
    def _specified_children(self) -> Counter[tuple[str, str]]:
        return Counter((axis, node[:-1]) for axis, node in self.names if node[-1] != UNSPECIFIED)
