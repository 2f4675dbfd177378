"""What an IRMA code looks like, and the classes that it stands for."""

import re
from enum import StrEnum
from functools import lru_cache


class Level(StrEnum):
    """How much of a label counts as its class."""

    LABEL = "label"
    REGION = "region"
    TECHNIQUE = "technique"
    DIRECTION = "direction"
    ANATOMY = "anatomy"
    BIOSYSTEM = "biosystem"


#: The axes in the order of a code, each with its number of characters.
AXES = {Level.TECHNIQUE: 4, Level.DIRECTION: 3, Level.ANATOMY: 3, Level.BIOSYSTEM: 3}

UNSPECIFIED = "0"
UNKNOWN = "*"

#: The six regions of Dahmen et al. (2000), by the first character of the anatomy.
_REGION_OF = {
    "2": "skull",
    "3": "spine",
    "4": "limbs",
    "5": "chest",
    "6": "breast",
    "7": "abdomen",
    "8": "abdomen",
    "9": "limbs",
}
REGIONS = tuple(dict.fromkeys(_REGION_OF.values()))

# Every technique and direction starts with a digit, which tells a code from 13 letters of prose.
_CODE = re.compile(
    r"[\s\-\u2010-\u2015]*".join(
        [
            r"(CCCC|[0-9*][0-9a-zA-Z*]{3})",
            r"(CCC|[0-9*][0-9a-zA-Z*]{2})",
            r"([0-9a-zA-Z*]{3})",
            r"([0-9a-zA-Z*]{3})",
        ]
    )
)


@lru_cache(maxsize=4096)
def parse_code(text: str, prediction: bool = False) -> str | None:
    """The code as TTTT-DDD-AAA-BBB, or None if the text is no code.

    Only a prediction may hold ``*``. Capitals become digits, except in an axis of clutter.
    """
    match = _CODE.fullmatch(text.strip())
    if match is None or (UNKNOWN in text and not prediction):
        return None
    return "-".join(value if is_clutter(value) else value.lower() for value in match.groups())


def is_clutter(code: str) -> bool:
    """Whether a code, or the value of one axis, is nothing but clutter."""
    return code in ("CCCC-CCC-CCC-CCC", "CCCC", "CCC")


def split(code: str) -> dict[Level, str]:
    """The value of each axis of a canonical code."""
    return dict(zip(AXES, code.split("-"), strict=True))


def class_at(code: str, level: Level | str) -> str | None:
    """A label's class at a level, or None if it has none there. Clutter never has one."""
    canonical = parse_code(code, prediction=True)
    if canonical is None:
        names_region = level == Level.REGION and code in REGIONS
        return code if level == Level.LABEL or names_region else None
    if level == Level.REGION:
        return _REGION_OF.get(split(canonical)[Level.ANATOMY][0])
    value = canonical if level == Level.LABEL else split(canonical)[Level(level)]
    return None if is_clutter(value) else value
