"""Housekeeping that each worker does at its start and then now and again."""

import logging
import time

from django.utils.module_loading import import_string

log = logging.getLogger(__name__)
_periods: dict[str, float] = {}
_due: dict[str, float] = {}


def register(path: str, every_seconds: float) -> None:
    """Call this from ``AppConfig.ready``, with the dotted path of a function without arguments."""
    _periods[path] = every_seconds


def run_due() -> None:
    for path, period in _periods.items():
        now = time.monotonic()
        if now >= _due.get(path, now):
            _due[path] = now + period
            try:
                import_string(path)()
            except Exception:
                log.exception("The chore %s failed.", path)
