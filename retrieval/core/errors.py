"""What users are told of an expected error, and of a fault of the machine.

Any code may raise a ``UserError``. Its message is shown by ``irma_web.middleware.UserErrors`` on a
page, by ``irma_web.views.api_error`` in the API, by ``QuickCommand`` on the command line, and by
``retrieval.jobs.handlers.attempt`` as a job's error.
"""

import errno
import sqlite3
from typing import Any

from django.db import InterfaceError, OperationalError, connection

from features.errors import UserError

DISK_FULL = "The disk is full. Nothing that was stored is lost: make room, and go on."
DATABASE_AWAY = "The database cannot be reached. Try again when it is back."


def json_body(error: UserError) -> dict[str, Any]:
    """The message as ``detail``, and the further fields that a subclass has in ``details``."""
    return {"detail": str(error), **error.details}


def outage(error: BaseException | None) -> str:
    """The message for a full disk or an unreachable database, and "" for any other error."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DISK_FULL
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:  # An import's scratch file.
        return DISK_FULL
    if not isinstance(error, OperationalError | InterfaceError):
        return ""
    cause = error.__cause__
    if getattr(cause, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
        return DISK_FULL
    if connection.vendor == "sqlite":
        return ""
    return DISK_FULL if getattr(cause, "sqlstate", "") == "53100" else DATABASE_AWAY
