"""Brings the default database to the current schema."""

from django.core.management import call_command
from django.db import connection

from retrieval.operations.sequences import last_ids, set_last_ids


def migrate() -> None:
    before = last_ids(connection)
    call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    # To alter a table, SQLite copies it, and then counts on from the highest id that is left.
    set_last_ids(connection, before)
