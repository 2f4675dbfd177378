"""Checks the storage against the database. An import or a deletion may run meanwhile."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from features.imaging import UnreadableImage
from features.imaging.pictures import jpeg
from features.intake import THUMBNAIL
from features.parallel import cores
from retrieval.archive import files
from retrieval.archive.changes import one_writer
from retrieval.archive.decoding import decode_original
from retrieval.archive.models import Image
from retrieval.core.batching import chunks
from retrieval.jobs.models import Job, State
from retrieval.operations.backup.archive import original_in, stored_names
from retrieval.pipeline.matrices import open_matrix
from retrieval.pipeline.models import Failure, ResultMatrix
from retrieval.pipeline.runner import Progress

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


def orphans() -> set[str]:
    """The stored files that no row names."""
    names = {
        name for kind in ("originals", "thumbnails", "matrices") for name in stored_names(kind)
    }
    for checksum, digest in Image.objects.values_list("checksum", "digest").iterator():
        names -= {files.original_name(checksum), files.thumbnail_name(digest)}
    return names - {matrix.file_name for matrix in ResultMatrix.objects.only("key")}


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
