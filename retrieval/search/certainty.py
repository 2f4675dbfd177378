"""The safer answer: what can still be said of a query whose likeliest label is doubtful."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import TypeVar

from features.codes import Level, describe, parse_code
from features.codes.syntax import AXES, UNKNOWN, split
from retrieval.archive.categories import class_of, code_table
from retrieval.search.services import Posterior

#: The probability that the safer answer must have.
SURE = 0.9
SIDE = re.compile(r",? (left|right)(?=/|$)|\b(left|right)\b ?", re.IGNORECASE)

Path = TypeVar("Path", str, list[str])


def safer_answer(posteriors: list[Posterior]) -> str:
    """In words, as much of the likeliest label as is SURE, or else its body region if that is.

    It is blank if the label itself is that sure, or if not even the region is.
    """
    if not posteriors or (best := posteriors[0]).probability >= SURE:
        return ""
    is_code = bool(parse_code(best.category))
    alike = [each for each in posteriors if bool(parse_code(each.category)) == is_code]
    name = _agreed_code(alike) if is_code else _agreed_text(alike)
    if not name:
        regions = [[class_of(each.category, Level.REGION) or ""] for each in posteriors]
        name = "".join(_agreed(regions, posteriors))
    return "" if name == best.name else name


def _agreed_code(posteriors: list[Posterior]) -> str:
    """Blank if it would name no body part."""
    codes = [split(each.category) for each in posteriors]
    axes = {axis: _agreed([code[axis] for code in codes], posteriors) for axis in AXES}
    code = "-".join(axes[axis].ljust(width, UNKNOWN) for axis, width in AXES.items())
    return describe(code, table=code_table()) if axes[Level.ANATOMY] else ""


def _agreed_text(posteriors: list[Posterior]) -> str:
    """Where the side is doubtful, more may be sure without it."""
    texts = [each.category for each in posteriors]
    sided, sideless = (
        _agreed([[part for part in text.split("/") if part] for text in spelled], posteriors)
        for spelled in (texts, [SIDE.sub("", text) for text in texts])
    )
    return "/".join(sideless if len(sideless) > len(sided) else sided)


def _agreed(paths: Sequence[Path], posteriors: list[Posterior]) -> Path:
    """The longest start of the first path that is SURE. Each posterior has one of the paths."""
    for length in range(len(paths[0]), 0, -1):
        same = (path[:length] == paths[0][:length] for path in paths)
        if sum(each.probability for each in compress(posteriors, same)) >= SURE:
            return paths[0][:length]
    return paths[0][:0]
