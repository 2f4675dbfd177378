"""The IRMA code, TTTT-DDD-AAA-BBB: its syntax, its names and the ImageCLEF score."""

from features.codes.naming import describe
from features.codes.syntax import AXES, REGIONS, Level, class_at, is_clutter, parse_code
from features.codes.table import CodeTable

__all__ = [
    "AXES",
    "REGIONS",
    "CodeTable",
    "Level",
    "class_at",
    "describe",
    "is_clutter",
    "parse_code",
]
