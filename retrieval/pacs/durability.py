"""Makes what was stored outlast a power cut, because a sender may delete what we acknowledge."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from retrieval.archive.files import original_name, thumbnail_name
from retrieval.archive.models import Image


def mend_original(checksum: str, data: bytes) -> None:
    """A power cut can leave an original cut short, and a name that exists is not written again."""
    name = original_name(checksum)
    if not default_storage.exists(name) or default_storage.size(name) != len(data):
        default_storage.save(name, ContentFile(data))


def flush_files(images: Iterable[Image]) -> None:
    """Their originals and thumbnails, and the folders that list these."""
    names: set[Path] = set()
    for image in images:
        for name in map(Path, [original_name(image.checksum), thumbnail_name(image.digest)]):
            names |= {name, *name.parents}
    for name in names:
        with suppress(FileNotFoundError):  # Not yet written, or deleted meanwhile.
            descriptor = os.open(default_storage.path(str(name)), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@contextmanager
def flushed_commits() -> Iterator[None]:
    """PostgreSQL flushes each commit anyway. SQLite does so only when told to, beforehand."""
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA synchronous=FULL")
        try:
            yield
        finally:
            cursor.execute("PRAGMA synchronous=NORMAL")
