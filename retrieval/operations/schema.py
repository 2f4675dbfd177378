"""Brings a database to the current schema, without giving any id out twice."""

from collections.abc import Mapping

from django.core.management import call_command
from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper

_POSTGRES = """
SELECT tables.relname, link.objid::regclass AS sequence FROM pg_depend link
JOIN pg_class tables ON tables.oid = link.refobjid AND pg_table_is_visible(tables.oid)
JOIN pg_sequence ON seqrelid = link.objid AND link.classid = 'pg_class'::regclass
"""


def last_ids(database: BaseDatabaseWrapper) -> dict[str, int]:
    """The last id that was given out, by table."""
    with database.cursor() as cursor:
        if database.vendor == "postgresql":
            cursor.execute(f"SELECT relname, pg_sequence_last_value(sequence) FROM ({_POSTGRES}) s")
        elif database.introspection.table_names(cursor):
            cursor.execute("SELECT name, seq FROM sqlite_sequence")
        else:
            return {}
        return {table: last for table, last in cursor.fetchall() if last}


def set_last_ids(database: BaseDatabaseWrapper, ids: Mapping[str, int]) -> None:
    """Raises the tables' counters to these ids. It never lowers one."""
    now = last_ids(database)
    with database.cursor() as cursor:
        for table, last in ids.items():
            if last <= now.get(table, 0):
                continue
            if database.vendor == "postgresql":
                statement = f"SELECT setval(sequence, %s) FROM ({_POSTGRES}) s WHERE relname = %s"
            elif table in now:
                statement = "UPDATE sqlite_sequence SET seq = %s WHERE name = %s"
            else:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                statement = "INSERT INTO sqlite_sequence (seq, name) VALUES (%s, %s)"
            cursor.execute(statement, [last, table])


def migrate() -> None:
    before = last_ids(connection)
    call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    # To alter a table, SQLite copies it, and then counts on from the highest id that is left.
    set_last_ids(connection, before)
