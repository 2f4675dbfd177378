"""A backup's database is an SQLite file, whichever kind it was taken from or is loaded into."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connection, connections, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.db.models.functions import Cast

from retrieval.core.batching import chunks
from retrieval.operations.schema import last_ids, migrate, set_last_ids

ALIAS = "snapshot"
#: So few rows are copied at a time, because one may hold a whole picture.
ROWS = 200
_PLAIN = models.IntegerField, models.CharField, models.TextField, models.BinaryField


def take(file: Path) -> None:
    """Writes the database as it is at one moment, without holding up its writers."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(file)])
        return
    with opened(file, DEFAULT_DB_ALIAS):
        migrate()
    with opened(file) as snapshot, transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        with snapshot.constraint_checks_disabled():
            _copy(connections[DEFAULT_DB_ALIAS], snapshot)


def upgrade(file: Path) -> bool:
    """Migrates a snapshot to the current schema. False if it has a later one."""
    with opened(file, DEFAULT_DB_ALIAS) as snapshot:
        loader = MigrationLoader(snapshot)
        squashed = {key for migration in loader.replacements.values() for key in migration.replaces}
        if loader.applied_migrations.keys() - loader.disk_migrations.keys() - squashed:
            return False
        migrate()
    return True


def load(file: Path) -> None:
    """Replaces all that the database holds, in one transaction."""
    if connection.vendor == "sqlite":
        connection.ensure_connection()
        with closing(sqlite3.connect(file)) as snapshot:
            snapshot.backup(connection.connection)
        connection.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return
    with opened(file) as snapshot, connection.cursor() as cursor:
        _copy(snapshot, connections[DEFAULT_DB_ALIAS])
        cursor.execute("ANALYZE")


@contextmanager
def opened(file: Path, alias: str = ALIAS) -> Iterator[BaseDatabaseWrapper]:
    """The file as this thread's database of that alias. Migrations expect the default one."""
    options = {"init_command": "PRAGMA synchronous=OFF"}
    kind = {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": options}
    default = connections[DEFAULT_DB_ALIAS]
    connections[alias] = snapshot = DatabaseWrapper(default.settings_dict | kind, alias)
    try:
        snapshot.connect()
        yield snapshot
    finally:
        snapshot.close()
        del connections[alias]
        connections[DEFAULT_DB_ALIAS] = default


def _copy(source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> None:
    """Every table of every installed app, between SQLite and PostgreSQL."""
    everything = apps.get_models(include_auto_created=True)
    stored = [model for model in everything if model._meta.managed and not model._meta.proxy]
    with transaction.atomic(target.alias), target.cursor() as cursor:
        for model in stored:
            cursor.execute(f"DELETE FROM {target.ops.quote_name(model._meta.db_table)}")
        for model in stored:
            _copy_table(model, source, target)
        set_last_ids(target, last_ids(source))


def _copy_table(
    model: type[models.Model], source: BaseDatabaseWrapper, target: BaseDatabaseWrapper
) -> None:
    fields = model._meta.local_concrete_fields
    # JSON travels as text, which is quicker, and keeps its null apart from SQL's.
    wanted: list[Any] = [
        Cast(f.attname, models.TextField()) if isinstance(f, models.JSONField) else f.attname
        for f in fields
    ]
    rows = model._base_manager.using(source.alias).order_by().values_list(*wanted).iterator(ROWS)
    quote = target.ops.quote_name
    table = f"{quote(model._meta.db_table)} ({', '.join(quote(str(f.column)) for f in fields)})"
    with target.cursor() as cursor:
        if target.vendor == "postgresql":
            with target.wrap_database_errors, cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            return
        others = [
            at for at, f in enumerate(fields) if not isinstance(f, (*_PLAIN, models.JSONField))
        ]
        for batch in chunks(map(list, rows), ROWS):
            for at in others:
                for values in batch:
                    values[at] = fields[at].get_db_prep_value(values[at], target)
            cursor.executemany(
                f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(fields))})", batch
            )
