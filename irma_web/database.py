"""Brings the database up to date before anything uses it."""

import pkgutil
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand
from django.db import DatabaseError, connection
from filelock import FileLock

from retrieval.operations.migrating import migrate


def prepare() -> None:
    """Checks the configuration and applies missing migrations. With none, it costs two queries."""
    BaseCommand().check(tags=["irma"])
    if not _shipped_migrations() <= _applied_migrations():
        _migrate()
    from retrieval.accounts import patient_key  # Models need the apps to be loaded.

    patient_key.verify()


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
