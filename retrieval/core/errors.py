"""Tells a fault of the machine, which an operator can mend, from one of the program."""

import errno
import sqlite3

from django.db import InterfaceError, OperationalError, connection

DISK_FULL = "The disk is full. Nothing that was stored is lost: make room, and go on."
DATABASE_AWAY = "The database cannot be reached. Try again when it is back."


def outage(error: BaseException | None) -> str:
    """One of the two messages, or ""."""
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
