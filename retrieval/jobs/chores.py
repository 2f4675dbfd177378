"""Housekeeping that each worker does at its start and then now and again."""

import logging
import threading
from collections.abc import Callable

from django.db import connection
from django.utils.module_loading import import_string

log = logging.getLogger(__name__)
_periods: dict[str, float] = {}


def register(path: str, every_seconds: float) -> None:
    """Call this from ``AppConfig.ready``, with the dotted path of a function without arguments."""
    _periods[path] = every_seconds


def start(stop: threading.Event) -> None:
    """Gives each chore a thread, so that one that hangs delays no other."""
    for path, period in _periods.items():
        arguments = path, import_string(path), period, stop
        threading.Thread(target=_repeat, args=arguments, name=path, daemon=True).start()


def _repeat(path: str, chore: Callable[[], object], period: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            chore()
        except Exception:
            log.exception("The chore %s failed.", path)
        finally:
            connection.close()
        stop.wait(period)
