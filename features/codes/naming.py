"""Codes in plain words."""

import re
from functools import lru_cache

from features.codes.syntax import AXES, UNSPECIFIED, Level, is_clutter, parse_code, split
from features.codes.table import CodeTable
from features.codes.vocabulary import NAMES

#: Techniques and systems that go without saying in an archive of radiographs.
_USUAL = {
    Level.TECHNIQUE: {"1", "11", "111", "112", "1111", "1113", "1114", "1121", "1123", "1124"},
    Level.BIOSYSTEM: {"7"},
}
_BREAST, _BREAST_TISSUE = "6", "625"
_PREFIX = re.compile(r"[0-9*][0-9a-z*]*|[a-z]([0-9*][0-9a-z*]*)?")


@lru_cache(maxsize=8192)
def describe(
    category: str, level: Level | str = Level.LABEL, table: CodeTable | None = None
) -> str:
    """A code, or an axis's value or prefix, in words. Other text comes back unchanged."""
    code = parse_code(category, prediction=True)
    if level not in AXES:
        return category if code is None else _code_name(code, table)
    axis = Level(level)
    value = split(code)[axis] if code else category
    if is_clutter(value):
        return "clutter"
    if len(value) > AXES[axis] or not _PREFIX.fullmatch(value):
        return category
    return _name(axis, value, table) or _nameless(value)


def _code_name(code: str, table: CodeTable | None) -> str:
    if is_clutter(code):
        return "clutter"
    values = split(code)
    names = [
        _name(axis, values[axis], table)
        for axis in (Level.ANATOMY, Level.DIRECTION, Level.BIOSYSTEM, Level.TECHNIQUE)
        if not _goes_without_saying(axis, values)
    ]
    if not _name(Level.ANATOMY, values[Level.ANATOMY], table):
        names[0] = f"{_nameless(values[Level.ANATOMY])} body part"
    return ", ".join(filter(None, names))


def _goes_without_saying(axis: Level, values: dict[Level, str]) -> bool:
    path = values[axis].rstrip("0*")
    if axis is Level.BIOSYSTEM and values[Level.ANATOMY].startswith(_BREAST):
        return _BREAST_TISSUE.startswith(path)
    return path in _USUAL.get(axis, ())


def _nameless(value: str) -> str:
    return "unspecified" if value.startswith(UNSPECIFIED) else "unknown"


def _name(axis: Level, value: str, table: CodeTable | None) -> str:
    """The deepest built-in name on the path, then what the table calls the nodes below it."""
    path = re.split(r"[0*]", value)[0]
    name = ""
    details: list[str] = []
    for prefix in (path[: depth + 1] for depth in range(len(path))):
        if prefix in NAMES[axis]:
            name, details = NAMES[axis][prefix], []
        elif table and (detail := table.names.get((axis, prefix))):
            details.append(detail)
    below = ", ".join(details)
    return f"{name} ({below})" if name and below else name or below
