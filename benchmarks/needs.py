"""What a piece of work cannot do without: its SQL, its methods, decoding and drawing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

from django.db import connection

from benchmarks.clock import clocked
from features import drawing, showing
from features.engine import executor, fitting
from features.imaging.pool import DecoderPool


@dataclass
class Needs:
    seconds: float = 0
    statements: int = 0


@contextmanager
def needs() -> Iterator[Needs]:
    """Adds up the time of those within the block."""
    found, inside, call = Needs(), False, DecoderPool.call

    def timed(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        nonlocal inside
        outer, inside, start = inside, True, time.perf_counter()
        try:
            return function(*arguments, **keywords)
        finally:
            inside = outer
            found.seconds += 0 if outer else time.perf_counter() - start

    def decoded(pool: DecoderPool, *arguments: Any, **keywords: Any) -> Any:
        seconds, result = call(pool, clocked, *arguments, **keywords)
        found.seconds += seconds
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
        patch.object(drawing, "encoded", partial(timed, drawing.encoded)),
        patch.object(showing, "picture_of", partial(timed, showing.picture_of)),
        patch.object(DecoderPool, "call", decoded),
    ):
        yield found
