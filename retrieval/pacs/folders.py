"""Watched folders: a chore looks for new files, and a job imports those that are complete."""

import os
import stat
import time
from collections.abc import Generator, Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from retrieval.archive.files import is_intact
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Image
from retrieval.core.batching import chunks
from retrieval.ingest.sources.kinds import Kind, kind_of
from retrieval.jobs.handlers import handler
from retrieval.jobs.models import RESUMABLE, Job
from retrieval.jobs.runner import Run, submit
from retrieval.pacs.configuration import Folder, configured, named
from retrieval.pacs.inlet import (
    MARKS,
    PAGE,
    Delivery,
    Inlet,
    SourceFailed,
    Versioned,
    feed,
    mark_of,
    shown_failures,
)
from retrieval.pacs.models import Arrival, Feed

#: What programs call a file until they have written it.
UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload")
#: A folder is left alone for so long after its job has failed or been cancelled.
REST = timedelta(minutes=5)


class Sighting(NamedTuple):
    path: Path
    size: int
    #: With the path and the size: a file counts as another one when these change.
    stamp: tuple[int, ...]
    #: Moves with every write, even if a copying program sets the other time back.
    touched: int

    @classmethod
    def of(cls, path: Path) -> "Sighting | None":
        """None for what is gone or no plain file. A link could lead anywhere."""
        try:
            found = path.lstat()
        except OSError:
            return None
        stamp = found.st_mtime_ns, found.st_mode, found.st_uid, found.st_gid
        plain = stat.S_ISREG(found.st_mode)
        return cls(path, found.st_size, stamp, found.st_ctime_ns) if plain else None

    @property
    def version(self) -> str:
        return pseudonym(str(self.touched))

    @property
    def unchanged(self) -> bool:
        return Sighting.of(self.path) == self


def look() -> None:
    """A chore."""
    for folder in configured(Folder):
        stopped = Job.objects.filter(key=folder.key, state__in=RESUMABLE)
        if stopped.filter(ended__gt=timezone.now() - REST).exists():
            continue
        try:
            due = any(_new_files(folder))
        except SourceFailed as error:
            Feed.beat(folder.key, str(error))
            continue
        Feed.beat(folder.key)
        if due:
            title, handler = f"Importing from the folder {folder.name}", "watch-folder"
            submit(handler, {"name": folder.name}, title=title, key=folder.key, link=PAGE)


@handler("watch-folder")
def folder_job(run: Run, name: str) -> dict[str, int]:
    with shown_failures(f"folders.{name}"):
        folder = named(Folder, name)
        new = islice(_new_files(folder), settings.IRMA_MAX_ARCHIVE_MEMBERS)
        # In order of arrival, so that a correction comes after the file that it corrects.
        files = dict(sorted(new, key=lambda pair: pair[1].touched))
        # Two looks, and not a file's age, because a file server has a clock of its own.
        for _ in range(folder.settle_seconds):
            run.report(0, 0, "Waiting for the files to be complete")
            time.sleep(1)

        def stored(item: Delivery) -> None:
            if folder.remove and _bytes_are_stored(item):
                _remove(files[item.mark])

        return feed(run, Inlet(folder), _complete(run, files), stored)


def _new_files(folder: Folder) -> Iterator[tuple[str, Sighting]]:
    """With their marks. No file is opened."""
    sightings = _walk(Path(folder.path))
    for some in chunks(sightings, MARKS):
        files = {mark_of(folder, str(each.path), each.size, each.stamp): each for each in some}
        read = Arrival.objects.filter(mark__in=list(files))
        if folder.remove:  # A file whose bytes are stored has yet to be removed.
            stored = read.filter(entry__image__checksum__startswith=F("entry__path"))
            read = read.exclude(pk__in=stored)
        # A file that was written anew is read again, unless its image was deleted or undone.
        old = {
            mark
            for mark, version, entry in read.values_list("mark", "version", "entry")
            if entry is None or version in ("", files[mark].version)
        }
        yield from ((mark, file) for mark, file in files.items() if mark not in old)


def _walk(root: Path) -> Iterator[Sighting]:
    def check(error: OSError) -> None:
        if Path(error.filename) == root:
            raise SourceFailed(f"The folder cannot be read: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=check):
        subfolders.sort()
        for path in (Path(folder, name) for name in sorted(names)):
            inside = path.relative_to(root).as_posix()
            wanted = kind_of(inside) is Kind.IMAGE and not inside.lower().endswith(UNFINISHED)
            if wanted and (file := Sighting.of(path)) and file.size:
                yield file


def _complete(run: Run, files: dict[str, Sighting]) -> Generator[Versioned, None, None]:
    """A file that has changed since it was sighted waits for a later round."""
    for done, (mark, file) in enumerate(files.items(), 1):
        run.report(done, len(files), "Reading images")
        if file.unchanged:
            item = _read(file, mark)
            if file.unchanged:
                yield item, file.version


def _read(file: Sighting, mark: str) -> Delivery:
    if file.size > settings.IRMA_MAX_UPLOAD_BYTES:
        return Delivery.too_large(mark)
    try:
        with file.path.open("rb") as opened:
            return Delivery.of(opened.read(file.size), mark)
    except PermissionError as error:
        return Delivery.unread(f"The file cannot be read: {error.strerror}.", mark)
    except FileNotFoundError:
        return Delivery.unread("The file is no longer there.", mark)
    except OSError as error:  # Of the share more likely than of the file, so it is tried again.
        raise SourceFailed(f"A file cannot be read: {error.strerror}.") from None


def _bytes_are_stored(item: Delivery) -> bool:
    """A duplicate may be the same picture in another file, with a header that only it has."""
    if not (item.entry and item.entry.image_id):
        return False
    images = Image.objects.filter(pk=item.entry.image_id, checksum=item.checksum)
    return images.exists() and is_intact(item.checksum)


def _remove(file: Sighting) -> None:
    try:
        if file.unchanged:
            file.path.unlink(missing_ok=True)
    except OSError as error:
        raise SourceFailed(f"A stored file cannot be removed: {error.strerror}.") from None
