"""Makes what was stored outlast a power cut, because a sender may delete what we acknowledge."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.core.files.storage import default_storage
from django.db import connection

from retrieval.archive.files import original_name, thumbnail_name
from retrieval.archive.models import Image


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
