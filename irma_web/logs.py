"""Keeps patients' names, and the expected answers of health checks, out of the log."""

import logging
import os
import traceback
from typing import Any

#: The paths of the health checks.
PROBES = {"/healthz", "/livez", "/readyz"}


class DiscreetFormatter(logging.Formatter):
    """Prints where an exception arose and its type, but not its text, which may quote a file."""

    def formatException(self, ei: Any) -> str:
        chain: list[BaseException] = []
        error = ei[1]
        while error is not None and error not in chain:
            chain.append(error)
            error = error.__cause__ or error.__context__
        return "\n".join(map(_describe, reversed(chain)))


def _describe(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    if isinstance(error, OSError) and error.errno:
        text = os.strerror(error.errno)
    else:
        text = "(IRMA_DEBUG=1 shows the text)"
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}: {text}"


def is_worth_logging(record: logging.LogRecord) -> bool:
    """Django logs every 503 as an error, but that is how a health check says "not yet"."""
    path = getattr(getattr(record, "request", None), "path_info", "")
    return path not in PROBES or bool(record.exc_info)
