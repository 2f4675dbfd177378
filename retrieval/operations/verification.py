"""Checks the whole archive, and repairs what can be derived from the rest."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from django.db import connection
from django.db.models import BinaryField
from django.db.models.functions import Left, Length, Substr

from features.engine.executor import Model, StepFailed
from retrieval.archive.images import purge_deleted
from retrieval.archive.models import Collection, Image
from retrieval.archive.upgrade import try_unread_again
from retrieval.core.batching import chunks
from retrieval.jobs import leases
from retrieval.operations import jobs, storage_checks
from retrieval.operations.backup.archive import WRONG_DATABASE, database_is_wrong
from retrieval.operations.backup.restore import opened_backup
from retrieval.operations.storage_checks import CheckResult
from retrieval.pipeline import encoding
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.index import Index, Mapped
from retrieval.pipeline.models import Feature
from retrieval.pipeline.preparation import computable, prepare
from retrieval.pipeline.redraw import read_again
from retrieval.pipeline.roster import numbers, roster_of
from retrieval.pipeline.runner import Progress, counts, no_progress
from retrieval.pipeline.store import BLOCK, DatabaseStore


def check_features() -> Iterator[CheckResult]:
    head = Substr("value", 1, encoding.HEADER.size, output_field=BinaryField())
    features = Feature.objects.alias(head=head, size=Length("value"))
    kinds = list(features.values_list(head, Length("value")).distinct())
    damaged = [(bytes(header), size) for header, size in kinds if _size(bytes(header)) != size]
    count = sum(features.filter(head=header, size=size).delete()[0] for header, size in damaged)
    yield CheckResult("features were damaged, and are removed", count)


def check_indexes(progress: Progress) -> Iterator[CheckResult]:
    dropped = 0
    for done, (key, index) in enumerate((everything := Index.all()).items()):
        progress(done, len(everything), "Checking the index")
        if not _agrees(key, index):
            index.drop()
            dropped += 1
    yield CheckResult("index files were damaged, and are rebuilt", dropped)
    yield CheckResult("index rows were of deleted images, and are erased", jobs.sweep())


def check_preparations(progress: Progress) -> Iterator[CheckResult]:
    """Computes what each collection's default experiment lacks, and fills its index."""
    computed = 0
    for collection in Collection.objects.all():
        plan = current_default(collection).plan
        if not (preparation := collection.preparations.filter(plan=plan.key).first()):
            continue
        store = DatabaseStore([collection], progress)
        try:
            # What needs a fit is made on demand, so only the lack of the rest is a fault.
            computable(store, Model(plan.for_size(preparation.size)), roster_of(collection))
            prepare(collection, plan, progress)
        except Collection.DoesNotExist:
            continue
        except StepFailed as error:
            yield CheckResult(f"collection, {collection}, cannot be searched. {error}", 1, False)
        computed += counts(store.runner.tallies)["computed"]
    yield CheckResult("features were missing, and are computed", computed)


def _size(header: bytes) -> int | None:
    try:
        dtype, shape = encoding.layout(header.ljust(encoding.HEADER.size))
    except (TypeError, ValueError):
        return None
    return encoding.HEADER.size + dtype.itemsize * math.prod(shape)


def _agrees(key: str, index: Index) -> bool:
    if not (mapped := index.map()).header:
        return False
    features = Feature.objects.filter(context__key=key)
    rows = features.values_list(Left("image__digest", 16), "value").iterator(BLOCK)
    order = np.argsort(mapped.keys)
    keys = mapped.keys[order]
    suspects: set[int] = set()
    sound: set[int] = set()
    for block in chunks(rows, BLOCK):
        digests = numbers([digest for digest, _ in block])
        spans = zip(keys.searchsorted(digests), keys.searchsorted(digests, "right"), strict=True)
        for (_, value), (start, end) in zip(block, spans, strict=True):
            for slot in order[start:end].tolist():
                (sound if _holds(mapped, slot, value) else suspects).add(slot)
    # The row of an image that was deleted meanwhile has been overwritten.
    sound.update(np.flatnonzero(~np.isin(mapped.keys, index.map().keys)).tolist())
    # Two collections may each have computed a picture's feature, and differ in the last bit.
    return suspects <= sound


def _holds(mapped: Mapped, slot: int, value: bytes) -> bool:
    size = encoding.HEADER.size
    return bool(mapped.header[:size] + mapped.data[slot].tobytes() == value)


def verify(backup: Path | None = None, progress: Progress = no_progress) -> list[CheckResult]:
    """Returns the faults that it found. A ``backup`` supplies missing or damaged originals."""
    if not _database_is_sound():
        return [CheckResult("database is damaged. Restore a backup", 1, False)]
    if database_is_wrong():
        return [CheckResult(WRONG_DATABASE, 1, False)]
    return [result for result in _checks(backup, progress) if result.count]


def _checks(backup: Path | None, progress: Progress) -> Iterator[CheckResult]:
    leases.sweep()
    purge_deleted()
    with opened_backup(backup) if backup else nullcontext() as archive:
        yield from storage_checks.check_originals(archive, progress)
    try_unread_again()
    yield CheckResult("images are drawn anew", read_again(Image.objects.all(), progress))
    yield from storage_checks.check_thumbnails(progress)
    yield from storage_checks.check_matrices()
    yield from storage_checks.check_orphans()
    yield from check_features()
    yield from check_indexes(progress)
    yield from check_preparations(progress)


def _database_is_sound() -> bool:
    if connection.vendor != "sqlite":
        return True
    with connection.cursor() as cursor:
        return bool(cursor.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
