"""Contexts and per-image features in the database."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from numpy.typing import NDArray

from features.engine.contexts import Context
from features.engine.store import Numbers
from retrieval.archive.models import Image
from retrieval.core.sql import select
from retrieval.pipeline import models
from retrieval.pipeline.encoding import pack
from retrieval.pipeline.models import Feature, Input


def context_id(context: Context) -> int:
    """The id of a context's row, which is made with its inputs' if it is new."""
    if known := models.Context.objects.filter(key=context.key).values_list("pk", flat=True).first():
        return known
    sources = {port: context_id(source) for port, source in context.inputs.items()}
    fields = {k: getattr(context, k) for k in ("name", "method", "version", "type", "salt")}
    with transaction.atomic():
        row, new = models.Context.objects.get_or_create(
            fields | {"settings": dict(context.settings)}, key=context.key
        )
        if new:
            Input.objects.bulk_create(
                Input(context=row, port=port, source_id=source) for port, source in sources.items()
            )
    return row.pk


def save(
    features: Iterable[tuple[int, int, NDArray[Any]]], digests: Mapping[int, str] | None = None
) -> None:
    """Store (context id, image id, value)s. One that exists, or has no image, is skipped.

    So is one whose image no longer has the digest that ``digests`` gives for its id.
    """
    # The lock makes it wait for a deletion under way, and then skip that image.
    lock = "FOR KEY SHARE" if connection.features.has_select_for_update else ""
    # Building model instances would take five times as long as the inserts.
    statement = (
        f"INSERT INTO {Feature._meta.db_table} (context_id, image_id, value) "
        f"SELECT %s, id, %s FROM {Image._meta.db_table} WHERE id = %s "
        f"AND digest = COALESCE(%s, digest) {lock} ON CONFLICT DO NOTHING"
    )
    digests = digests or {}
    rows = [(context, pack(value), image, digests.get(image)) for context, image, value in features]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(statement, rows)


def load(context: int, images: Sequence[int]) -> Mapping[int, bytes]:
    """The packed values that exist, by image id."""
    rows = Feature.objects.filter(context=context, image__in=images)
    return dict(rows.values_list("image", "value"))  # type: ignore[arg-type]


def present(context: int, images: Numbers) -> NDArray[np.bool_]:
    """Which of the images have a feature in this context."""
    if not len(images):
        return np.zeros(0, bool)
    span = int(images.min()), int(images.max())
    rows = Feature.objects.filter(context=context, image__id__range=span)
    return np.isin(images, np.fromiter(rows.values_list("image", flat=True), np.int64))


_ANCESTORS = """
WITH RECURSIVE found(id) AS (
    SELECT * FROM ({start}) AS start
    UNION SELECT source_id FROM pipeline_input JOIN found ON context_id = found.id
)
SELECT c.id, c.key, c.method, c.type, c.name, c.version, c.settings, c.salt, i.port, i.source_id
FROM found JOIN pipeline_context c ON c.id = found.id
LEFT JOIN pipeline_input i ON i.context_id = c.id ORDER BY c.id, i.id
"""


@dataclass(frozen=True)
class Stored:
    """Contexts and the ids of their rows, by key, each after its inputs."""

    contexts: dict[str, Context]
    ids: dict[str, int]

    @classmethod
    def of(cls, rows: QuerySet[models.Context]) -> "Stored":
        """These contexts and all that they come from, in one query."""
        start, parameters = rows.values("pk").query.sql_with_params()
        found = select(_ANCESTORS.format(start=start), *parameters)
        made: dict[int, Context] = {}
        for row, links in groupby(found, lambda link: link[:-2]):
            pk, key, method, kind, name, version, settings, salt = row
            inputs = {port: made[source] for *_, port, source in links if source}
            made[pk] = Context(method, kind, name, version, json.loads(settings), inputs, salt)
            # A database may respell a number in the settings, which would change the hash.
            vars(made[pk])["key"] = key
        return cls({c.key: c for c in made.values()}, {c.key: pk for pk, c in made.items()})

    def following(self, contexts: Iterable[Context]) -> set[str]:
        """The keys of these contexts and of all that is derived from them."""
        keys = {context.key for context in contexts}
        for key, context in self.contexts.items():
            if any(source.key in keys for source in context.inputs.values()):
                keys.add(key)
        return keys

    @classmethod
    def with_keys(cls, keys: Iterable[str]) -> "Stored":
        # The second condition keeps the query valid for no keys at all.
        return cls.of(models.Context.objects.filter(Q(key__in=list(keys)) | Q(key="")))
