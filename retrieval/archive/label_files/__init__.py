"""Reads label files as people save them. Needs no Django."""

from .columns import AmbiguousColumns, Column
from .reader import SPLITS, LabelFile, LabelRow, image_key, read_labels
from .table import LabelFileError

__all__ = [
    "SPLITS",
    "AmbiguousColumns",
    "Column",
    "LabelFile",
    "LabelFileError",
    "LabelRow",
    "image_key",
    "read_labels",
]
