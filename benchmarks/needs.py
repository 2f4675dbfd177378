"""What a piece of work cannot do without: its SQL, its methods, decoding and drawing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

from django.db import connection

from benchmarks.clock import clocked
from features.engine import executor, fitting
from features.imaging.pool import DecoderPool
from features.parallel import cores
from features.visualisation import pictures, thumbnails


@dataclass
class Needs:
    seconds: float = 0
    statements: int = 0


@contextmanager
def needs() -> Iterator[Needs]:
    """Adds up the time of those within the block."""
    found, call, thread = Needs(), DecoderPool.call, threading.local()

    def add(seconds: float) -> None:
        # Other threads work side by side.
        alone = threading.current_thread() is threading.main_thread()
        found.seconds += seconds / (1 if alone else cores())

    def timed(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if getattr(thread, "inside", False):
            return function(*arguments, **keywords)
        thread.inside = True
        try:
            seconds, result = clocked(function, *arguments, **keywords)
        finally:
            thread.inside = False
        add(seconds)
        return result

    def decoded(pool: DecoderPool, *arguments: Any, **keywords: Any) -> Any:
        seconds, result = call(pool, clocked, *arguments, **keywords)
        add(seconds)
        return result

    def statement(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        found.statements += 1
        if not sql.startswith("SELECT"):
            return timed(execute, sql, *rest)
        # SQLite does most of its work while the rows are fetched.
        timed(lambda: connection.create_cursor().execute(sql, rest[0]).fetchall())
        return execute(sql, *rest)

    with (
        connection.execute_wrapper(statement),
        patch.object(executor, "call", partial(timed, executor.call)),
        patch.object(fitting, "call", partial(timed, fitting.call)),
        patch.object(pictures, "encoded", partial(timed, pictures.encoded)),
        patch.object(thumbnails, "picture_of", partial(timed, thumbnails.picture_of)),
        patch.object(DecoderPool, "call", decoded),
    ):
        yield found
