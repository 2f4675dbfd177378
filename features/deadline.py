"""A limit, by the clock, on all the computing inside a ``with`` block. Outside, there is none."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from features.errors import UserError

T = TypeVar("T")
R = TypeVar("R")

_end = ContextVar("deadline", default=math.inf)


class OutOfTime(UserError):
    """The deadline has passed. This says nothing about an image, so it is no ``StepFailed``."""

    status = 503

    def __str__(self) -> str:
        return (
            "This took too long and was stopped. The server may be busy, so try again. "
            "If it happens again, ask for less at once or choose a faster way to search."
        )


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Inside the block, ``check`` raises once ``seconds`` have passed."""
    token = _end.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _end.reset(token)


def postpone(seconds: float) -> None:
    """Gives back time that was spent waiting for the client."""
    _end.set(_end.get() + seconds)


def seconds_left() -> float:
    return _end.get() - time.monotonic()


def check() -> None:
    if seconds_left() <= 0:
        raise OutOfTime


def carried(function: Callable[[T], R]) -> Callable[[T], R]:
    """``function`` under the caller's deadline in any thread. It does not start after that."""
    end = _end.get()

    def call(item: T) -> R:
        with within(end - time.monotonic()):
            check()
            return function(item)

    return call
