"""Checks the whole archive, and repairs what can be derived from the rest.

An import or a deletion may run meanwhile.
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection
from django.db.models import BinaryField
from django.db.models.functions import Left, Length, Substr

from features.engine.executor import Model, StepFailed
from features.imaging import UnreadableImage
from features.imaging.pictures import jpeg
from features.intake import THUMBNAIL
from features.parallel import cores
from retrieval.archive import files
from retrieval.archive.changes import one_writer
from retrieval.archive.decoding import decode_original
from retrieval.archive.images import purge_deleted
from retrieval.archive.models import Collection, Image
from retrieval.archive.upgrade import try_unread_again
from retrieval.core.batching import chunks
from retrieval.jobs import leases
from retrieval.jobs.models import Job, State
from retrieval.operations import jobs
from retrieval.operations.backup.archive import (
    WRONG_DATABASE,
    database_is_wrong,
    opened_backup,
    original_in,
    orphans,
)
from retrieval.pipeline import encoding
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.index import Index, Mapped
from retrieval.pipeline.matrices import open_matrix
from retrieval.pipeline.models import Failure, Feature, ResultMatrix
from retrieval.pipeline.preparation import computable, prepare
from retrieval.pipeline.redraw import read_again
from retrieval.pipeline.roster import numbers, roster_of
from retrieval.pipeline.runner import Progress, counts, no_progress
from retrieval.pipeline.store import BLOCK, DatabaseStore

#: While a job runs, a younger file may be about to get its row.
GRACE_SECONDS = 3600
CHUNK = 256


@dataclass(frozen=True)
class CheckResult:
    """One kind of fault that a check has met, ``count`` times."""

    what: str
    count: int
    repaired: bool = True
    #: The images that it concerns, where an admin has to act.
    images: list[int] = field(default_factory=list)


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
        yield from check_originals(archive, progress)
    try_unread_again()
    yield CheckResult("images are drawn anew", read_again(Image.objects.all(), progress))
    yield from check_thumbnails(progress)
    yield from check_matrices()
    yield from check_orphans()
    yield from check_features()
    yield from check_indexes(progress)
    yield from check_preparations(progress)


def _database_is_sound() -> bool:
    if connection.vendor != "sqlite":
        return True
    with connection.cursor() as cursor:
        return bool(cursor.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))


def check_originals(backup: ZipFile | None, progress: Progress) -> Iterator[CheckResult]:
    repaired, lost = 0, []
    for checksum in _failing("checksum", files.is_intact, progress, "Checking originals"):
        spare = _spare(checksum, backup)
        with one_writer():
            ids = list(Image.objects.filter(checksum=checksum).values_list("pk", flat=True))
            if ids and spare:
                default_storage.save(files.original_name(checksum), ContentFile(spare))
                default_storage.delete(files.lost_name(checksum))
                Failure.objects.filter(image__in=ids).delete()
                repaired += 1
            elif ids and not files.is_intact(checksum):
                files.note_damage(checksum)
                lost += ids
    yield CheckResult("originals were missing or damaged, and are back from a copy", repaired)
    advice = "Give a backup with --backup, or import or send the same files again"
    yield CheckResult(
        f"images have a missing or damaged original. {advice}", len(lost), False, lost
    )


def check_thumbnails(progress: Progress) -> Iterator[CheckResult]:
    """Draws damaged thumbnails again. ``check_originals`` reports the unreadable originals."""
    drawn = 0
    for digest in _failing("digest", _has_thumbnail, progress, "Checking thumbnails"):
        images = Image.objects.filter(digest=digest)
        with suppress(Image.DoesNotExist, FileNotFoundError, UnreadableImage):
            data = jpeg(decode_original(images.latest("pk")).pixels, THUMBNAIL)
            with one_writer():
                if images.exists():
                    default_storage.save(files.thumbnail_name(digest), ContentFile(data))
                    drawn += 1
    yield CheckResult("thumbnails were missing or damaged, and are drawn again", drawn)


def check_matrices() -> Iterator[CheckResult]:
    dropped, lost = 0, 0
    for matrix in ResultMatrix.objects.only("key", "context"):
        try:
            open_matrix(matrix)
        except (OSError, ValueError, EOFError):
            row = ResultMatrix.objects.filter(key=matrix.key)
            dropped += bool(row.exclude(context=None).delete()[0])
            lost += row.count()
    yield CheckResult("result matrices were damaged, and will be computed again", dropped)
    yield CheckResult("uploaded result matrices are damaged. Upload them again", lost, False)


def check_orphans() -> Iterator[CheckResult]:
    moved, removed = 0, 0
    for name in orphans():
        path = settings.MEDIA_ROOT / name
        with one_writer(), suppress(FileNotFoundError):
            if _may_be_in_use(path):
                continue
            if name.startswith("originals/") and not path.name.startswith("."):
                (settings.MEDIA_ROOT / files.LOST).mkdir(exist_ok=True)
                path.rename(settings.MEDIA_ROOT / files.LOST / path.name)
                moved += 1
            else:
                path.unlink()
                removed += 1
    yield CheckResult(
        f"originals had no image, and are moved to {settings.MEDIA_ROOT / files.LOST}", moved
    )
    yield CheckResult("derived or half-written files had no use, and are removed", removed)


def _may_be_in_use(path: Path) -> bool:
    young = time.time() - path.stat().st_mtime < GRACE_SECONDS
    # A draft may also be a web server's, which runs no job.
    if young and (path.name.startswith(".") or Job.objects.filter(state=State.RUNNING).exists()):
        return True
    rows = (
        Image.objects.filter(checksum=path.name),
        Image.objects.filter(digest=path.stem),
        ResultMatrix.objects.filter(key=path.stem),
    )
    return any(row.exists() for row in rows)


def _failing(field: str, test: Callable[[str], bool], progress: Progress, stage: str) -> list[str]:
    """The images' values of a field that fail a test, which runs on several threads."""

    def failing(values: Sequence[str]) -> list[str]:
        return [value for value in values if not test(value)]

    values = sorted(set(Image.objects.values_list(field, flat=True)))
    found: list[str] = []
    with ThreadPoolExecutor(cores()) as threads:
        for done, some in enumerate(threads.map(failing, chunks(values, CHUNK))):
            progress(done * CHUNK, len(values), stage)
            found += some
    return found


def _has_thumbnail(digest: str) -> bool:
    data = _read(files.thumbnail_name(digest))
    return data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9")


def _spare(checksum: str, backup: ZipFile | None) -> bytes:
    """An intact copy of an original, or nothing."""
    data = _read(files.lost_name(checksum))
    if _hash(data) == checksum:
        return data
    return original_in(backup, checksum) if backup else b""


def _read(name: str) -> bytes:
    try:
        data: bytes = (settings.MEDIA_ROOT / name).read_bytes()
    except OSError:
        return b""
    return data


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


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
