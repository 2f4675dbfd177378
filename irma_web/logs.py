"""Keeps patients' names out of the log."""

import logging
import os
import traceback
from typing import Any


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
