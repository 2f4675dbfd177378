"""Spreads work that releases the GIL over this process's cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_thread = threading.local()


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def spread(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """``map`` on all cores. Inside another ``spread`` the cores are taken, so it stays serial."""
    if len(items) < 2 or cores() == 1 or getattr(_thread, "pooled", False):
        return [function(item) for item in items]
    if len(items) > cores():
        return list(_pool(os.getpid()).map(function, items))
    # Taking a part itself spares a short scan the time in which two threads wake.
    others = _pool(os.getpid()).map(function, items[1:])
    _thread.pooled = True
    try:
        return [function(items[0]), *others]
    finally:
        _thread.pooled = False


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, because threads do not survive a fork."""
    return ThreadPoolExecutor(cores(), "kernel", setattr, (_thread, "pooled", True))
