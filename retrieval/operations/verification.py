"""Checks the whole archive, and repairs what can be derived from the rest."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from django.db import connection

from retrieval.archive.images import purge_deleted
from retrieval.archive.models import Image
from retrieval.jobs import leases
from retrieval.operations import derived, stored_files
from retrieval.operations.backups import WRONG_DATABASE, database_is_wrong
from retrieval.operations.findings import Finding
from retrieval.operations.restoring import opened_backup
from retrieval.pipeline.redraw import read_again
from retrieval.pipeline.runner import Progress, no_progress


def verify(backup: Path | None = None, progress: Progress = no_progress) -> list[Finding]:
    """What it found. A ``backup`` supplies the originals that are missing or damaged."""
    if not _database_is_sound():
        return [Finding("database is damaged. Restore a backup", 1, False)]
    if database_is_wrong():
        return [Finding(WRONG_DATABASE, 1, False)]
    return [finding for finding in _checks(backup, progress) if finding.count]


def _checks(backup: Path | None, progress: Progress) -> Iterator[Finding]:
    leases.sweep()
    purge_deleted()
    with opened_backup(backup) if backup else nullcontext() as archive:
        yield from stored_files.check_originals(archive, progress)
    yield Finding("images are drawn anew", read_again(Image.objects.all(), progress))
    yield from stored_files.check_thumbnails(progress)
    yield from stored_files.check_matrices()
    yield from stored_files.check_orphans()
    yield from derived.check_features()
    yield from derived.check_indexes(progress)
    yield from derived.check_preparations(progress)


def _database_is_sound() -> bool:
    if connection.vendor != "sqlite":
        return True
    with connection.cursor() as cursor:
        return bool(cursor.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
