"""The base of all errors that are expected. ``retrieval.core.errors`` shows them to users."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any


class UserError(Exception):
    """Something that was asked cannot be done. The message says why, and what to do next."""

    #: The HTTP status of the answer, if it was asked by a request.
    status = 400
    #: Further fields of the JSON answer.
    details: Mapping[str, Any] = MappingProxyType({})
