"""Contexts and per-image features in the database."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from django.db import connection, transaction
from numpy.typing import NDArray

from features.engine import contexts
from features.engine.store import Numbers
from retrieval.archive.models import Image
from retrieval.pipeline.encoding import pack
from retrieval.pipeline.models import Context, Feature, Input


def context_id(context: contexts.Context) -> int:
    """The id of a context's row, which is made with its inputs' if it is new."""
    if known := Context.objects.filter(key=context.key).values_list("pk", flat=True).first():
        return known
    sources = {port: context_id(source) for port, source in context.inputs.items()}
    fields = {k: getattr(context, k) for k in ("name", "method", "version", "type", "salt")}
    with transaction.atomic():
        row, new = Context.objects.get_or_create(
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
