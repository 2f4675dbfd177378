"""Spreads work that releases the GIL over this process's cores."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_thread = threading.local()
#: The threads that are inside ``computing``.
_computing: set[int] = set()
_released = threading.Condition()


def cores() -> int:
    """The cores that this process may use, within its container's CPU quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, [count, cpu_quota()]), default=1)


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The tightest quota of this process's control groups and their parents, in whole cores."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return None
    quotas = []
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 names its controllers, and keeps the quota and the period in two files.
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        inner = Path(group.lstrip("/"))
        for folder in (inner, *inner.parents):
            with suppress(OSError, ValueError):  # The group is not mounted, or its quota is "max".
                text = " ".join((mount / folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                quotas.append(math.ceil(quota / period) if quota > 0 else None)
    return min(filter(None, quotas), default=None)


@contextmanager
def computing(patience: float = 0) -> Iterator[None]:
    """Claims a core for the block. If none is free, it first waits up to ``patience`` seconds.

    Threads that take turns finish sooner than those that evict each other from the caches.
    """
    own = {threading.get_ident()} - _computing
    with _released:
        if own and patience:
            _released.wait_for(lambda: len(_computing) < cores(), patience)
        _computing.update(own)
    try:
        yield
    finally:
        if own:
            with _released:
                _computing.difference_update(own)
                _released.notify()


def free_cores() -> int:
    """The cores that no other thread is ``computing`` on, or else 1."""
    return max(cores() - len(_computing - {threading.get_ident()}), 1)


def spread(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """``map`` on all cores. It stays serial while they are taken, as inside another ``spread``."""
    if len(items) < 2 or getattr(_thread, "pooled", False) or free_cores() == 1:
        return [function(item) for item in items]
    if len(items) > cores():
        return list(_pool(os.getpid()).map(function, items))
    # The calling thread does a part too, so a short scan waits for fewer threads to wake.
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
