"""Plain SQL, for the few simple queries that most requests make.

The ORM takes ten times as long to write such a query as the database takes to answer it.
"""

from collections.abc import Iterable
from typing import Any

from django.db import connection


def select(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def id_list(ids: Iterable[int]) -> str:
    """What follows ``IN``, such as "(1, 2)". Without ids it matches nothing."""
    return f"({', '.join(f'{pk:d}' for pk in ids) or 'NULL'})"
