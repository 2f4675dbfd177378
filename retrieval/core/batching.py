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


def paced(batches: Iterable[T]) -> Iterator[T]:
    """For a loop that writes each batch in a transaction: pauses in between for other writers."""
    for index, batch in enumerate(batches):
        if index:
            time.sleep(PAUSE)
        yield batch


def write_batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    return paced(chunks(values, size))
