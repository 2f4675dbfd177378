"""Keeps a stale page from overwriting or destroying what its user has not seen.

A page or an API call sends, as ``seen``, the version that it was shown. If the stored thing has
another version by then, the answer is 409. It says what differs and gives the current version, with
which the same request goes through. ``static/questions.js`` and ``outdated.html`` ask the user.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from features.errors import UserError

#: A stored thing as its user would describe it: a value for each label.
Description = Mapping[str, Any]


class Outdated(UserError):
    """What a request is about has changed since its sender saw it.

    With ``seen``, the user may go on regardless, by pressing a button that reads ``action``.
    """

    status = 409

    def __init__(
        self,
        message: str,
        changes: Iterable[str] = (),
        seen: str | int | None = None,
        action: str = "Overwrite",
    ) -> None:
        super().__init__(message)
        self.details = {"changes": list(changes), "seen": seen, "action": action}


def version_of(stored: Description | None) -> str:
    """A short hash, or "" for a thing that does not exist."""
    if stored is None:
        return ""
    return hashlib.sha256(json.dumps(stored, sort_keys=True, default=str).encode()).hexdigest()[:16]


def check_seen(
    seen: str | None,
    what: str,
    stored: Description | None,
    wanted: Description | None = None,
    action: str = "Delete",
) -> None:
    """Raises Outdated unless ``seen`` is the version of ``stored``. Call it under the row's lock.

    ``what`` starts a sentence, as in "The set Hands". Without ``wanted`` the request does
    ``action`` to the thing as a whole. It passes if it states no version, or overwrites nothing.
    """
    if seen is None or stored is None or seen == (current := version_of(stored)):
        return
    state = "has changed since you opened this page" if seen else "exists already"
    if wanted is None:
        changes = [f"{label}: {_shown(value)}" for label, value in stored.items()]
        raise Outdated(f"{what} {state}. {action} it as it is now?", changes, current, action)
    if changes := differences(stored, wanted):
        raise Outdated(f"{what} {state}. Overwrite it?", changes, current)


def differences(stored: Description, wanted: Description) -> list[str]:
    return [
        f"{label} is now {_shown(stored.get(label))}, and would become {_shown(wanted.get(label))}."
        for label in {**stored, **wanted}
        if stored.get(label) != wanted.get(label)
    ]


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return "empty" if value is None or not text else f"“{text}”"
