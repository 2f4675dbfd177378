"""Times a call within a decoder process, which imports nothing else for it."""

import time
from collections.abc import Callable
from typing import Any


def clocked(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result
