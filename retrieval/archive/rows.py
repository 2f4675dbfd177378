"""Queries that stay quick in a large collection."""

from typing import Any

import numpy as np
from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet
from numpy.typing import NDArray

from retrieval.archive.models import Collection, Image

Ids = NDArray[np.int64]


def fetch(rows: QuerySet[Any, Any]) -> list[tuple[Any, ...]]:
    """Straight from the cursor, which is a third quicker for a million rows."""
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return list(cursor.fetchall())


def image_in(collection: Collection) -> Exists:
    """Filters a small table by its ``image``. In a join, SQLite would walk the collection."""
    return Exists(Image.objects.filter(pk=OuterRef("image"), collection=collection))
