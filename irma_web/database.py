"""Brings the database up to date before anything uses it."""

import pkgutil
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand
from django.db import DatabaseError, connection
from filelock import FileLock

from retrieval.operations.backup import state
from retrieval.operations.backup.state import ADVICE, RestoreStep
from retrieval.operations.schema import migrate

#: A mistake elsewhere in the configuration must not keep anyone from saving the archive.
_UNCHECKED = {"backup", "restore", "redo_deletions"}
#: The commands that may run during a restore. None of them shows an image.
_ALLOWED = {
    RestoreStep.LOADING: {"restore"},
    RestoreStep.AWAITING_LOG: {"restore", "redo_deletions", "verify_archive"},
}


def prepare(command: str = "") -> None:
    """Checks the configuration and applies missing migrations. With none, it costs two queries."""
    if (step := state.current()) and command not in _ALLOWED[step]:
        raise ImproperlyConfigured(ADVICE[step])
    if command not in _UNCHECKED:
        BaseCommand().check(tags=["irma"])
    if not _shipped_migrations() <= _applied_migrations():
        _migrate()
    if command != "restore":  # It replaces both the key and the database.
        # Models need the apps to be loaded.
        from retrieval.accounts.models import PatientKeyFingerprint

        PatientKeyFingerprint.verify()


def _migrate() -> None:
    try:
        with FileLock(settings.IRMA_DATA_DIR / "migrate.lock", mode=0o600):
            migrate()
    except DatabaseError as error:
        raise ImproperlyConfigured(
            f"The database cannot be set up. Check IRMA_DATA_DIR and DATABASE_URL.\n{error}"
        ) from error


def _shipped_migrations() -> set[tuple[str, str]]:
    return {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    }


def _applied_migrations() -> set[tuple[str, str]]:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT app, name FROM django_migrations")
            return set(cursor.fetchall())
    except DatabaseError:  # A new database has no such table; migrating reports any other cause.
        return set()
