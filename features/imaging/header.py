"""Optional DICOM attributes. A malformed one counts as absent, and never fails the image."""

import math
from collections.abc import MutableSequence
from typing import Any

from pydicom import Dataset, uid


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An attribute's values, or a sequence's items."""
    try:
        value = dataset.get(keyword)
    except Exception:  # pydicom parses a value when it is first asked for.
        return []
    if isinstance(value, MutableSequence):
        return list(value)
    return [] if value is None else [value]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(str(value).strip("\0 ") for value in values(dataset, keyword))


def term(dataset: Dataset, keyword: str) -> str:
    return text(dataset, keyword).upper()


def sop_class(dataset: Dataset) -> uid.UID:
    stated = text(dataset.file_meta, "MediaStorageSOPClassUID") or text(dataset, "SOPClassUID")
    return uid.UID(stated)


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    try:
        found = [float(value) for value in values(dataset, keyword)]
    except (TypeError, ValueError):
        return []
    return found if all(map(math.isfinite, found)) else []


def number(dataset: Dataset, keyword: str, default: float) -> float:
    return next(iter(numbers(dataset, keyword)), default)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [item for item in values(dataset, keyword) if isinstance(item, Dataset)]


def group(dataset: Dataset, keyword: str) -> Dataset:
    """The functional group of an enhanced image; a classic image holds the attributes itself."""
    for holder in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for groups in items(dataset, holder):
            for item in items(groups, keyword):
                return item
    return dataset
