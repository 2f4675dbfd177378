"""Hooks, through which later apps add to a result."""

from typing import Any

from django.dispatch import Signal

#: Asked with a ``result``. Each answer is a list of warnings, with ``kind`` and ``text``.
warnings_wanted = Signal()
#: Sent with ``query`` and ``collection`` before a command searches, for work in the foreground.
command_searching = Signal()


def warnings_about(result: object) -> list[dict[str, str]]:
    answers: list[Any] = warnings_wanted.send(None, result=result)
    return [warning for _, warnings in answers for warning in warnings]
