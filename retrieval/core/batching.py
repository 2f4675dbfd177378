"""Splits long work into batches."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

#: SQLite's one writer is not shared fairly, so a long job steps aside between its batches.
PAUSE = 0.005


def chunks(values: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(values)
    while chunk := list(islice(rest, size)):
        yield chunk


def write_batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    """Chunks for a loop that writes each in a transaction, with a pause for other writers."""
    for index, chunk in enumerate(chunks(values, size)):
        if index:
            time.sleep(PAUSE)
        yield chunk
