"""Watched folders: a chore looks for new files, and a job imports those that are complete."""

import logging
import os
import stat
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from django.conf import settings
from django.db import connection
from django.db.models import F

from retrieval.archive.files import is_intact
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Image
from retrieval.core.batching import chunks
from retrieval.ingest.sources.kinds import Kind, kind_of
from retrieval.jobs.runner import Run, resting, submit
from retrieval.pacs.client import SourceFailed, in_background
from retrieval.pacs.configuration import Folder, configured
from retrieval.pacs.inlet import (
    MARKS,
    PAGE,
    Delivery,
    Inlet,
    feed,
    mark_of,
)
from retrieval.pacs.models import Arrival, Feed

#: Programs give a file such a name while they are still writing it.
UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload")
#: The chore waits this long for its scans. A slower one goes on by itself.
SCAN_SECONDS = 20
#: A page waits this long for the names of failed files.
NAME_SECONDS = 3

log = logging.getLogger(__name__)
_scans: dict[str, threading.Thread] = {}
_lookups: dict[str, Future[None]] = {}


class ScannedFile(NamedTuple):
    """A file as it was when the folder was scanned."""

    path: Path
    size: int
    #: A file counts as a new one when this, its path or its size changes.
    stamp: tuple[int, ...]
    #: Moves with every write, even if a copying program sets the other time back.
    touched: int

    @classmethod
    def of(cls, path: Path) -> "ScannedFile | None":
        """None if the file is gone or is not a regular file. Links are not followed."""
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

    def mark_in(self, folder: Folder) -> str:
        return mark_of(folder, str(self.path), self.size, self.stamp)

    @property
    def unchanged(self) -> bool:
        return ScannedFile.of(self.path) == self


def look() -> None:
    """A chore: looks for new files in each folder, in a thread for each.

    A thread that hangs on a stalled network share is left behind, and gets no successor until it
    has ended. The other folders go on.
    """
    started = []
    for folder in configured(Folder):
        if folder.key not in _scans or not _scans[folder.key].is_alive():
            _scans[folder.key] = threading.Thread(target=_scan, args=[folder], daemon=True)
            _scans[folder.key].start()
            started.append(_scans[folder.key])
    end = monotonic() + SCAN_SECONDS
    for thread in started:
        thread.join(end - monotonic())


def _scan(folder: Folder) -> None:
    try:
        _submit_if_due(folder)
    except Exception:
        log.exception("The folder %s could not be scanned.", folder.name)
    finally:
        connection.close()


def _submit_if_due(folder: Folder) -> None:
    if resting(key=folder.key):
        return
    try:
        due = any(_new_files(folder))
    except SourceFailed as error:
        Feed.beat(folder.key, str(error))
        return
    Feed.beat(folder.key)
    if due:
        title = f"Importing from the folder {folder.name}"
        submit("watch-folder", {"name": folder.name}, title=title, key=folder.key, link=PAGE)


def import_new_files(run: Run, folder: Folder) -> dict[str, int]:
    """Imports the new files that do not change for ``settle_seconds``."""
    new = islice(_new_files(folder), settings.IRMA_MAX_ARCHIVE_MEMBERS)
    # They are read in order of arrival, so that a correction comes after the file that it corrects.
    files = dict(sorted(new, key=lambda pair: pair[1].touched))
    # A file's age would not tell, because a file server has a clock of its own.
    for _ in range(folder.settle_seconds):
        run.report(0, 0, "Waiting for the files to be complete")
        time.sleep(1)

    def stored(item: Delivery) -> None:
        if folder.remove and _bytes_are_stored(item):
            _remove(files[item.mark])

    return feed(run, Inlet(folder), _complete(run, files), stored)


def names_of(arrivals: Iterable[Arrival]) -> dict[str, str]:
    """By mark, the paths of the failed files that still lie in their folders.

    A name may be a patient's, so no table has it: the folder is listed, and each file's mark is
    compared. A listing that hangs on a stalled share gets no successor until it has ended.
    """
    names: dict[str, str] = {}

    def find(folder: Folder, marks: set[str]) -> None:
        with suppress(SourceFailed):
            for file in _walk(Path(folder.path)):
                if (mark := file.mark_in(folder)) in marks:
                    path = os.fsencode(file.path.relative_to(folder.path))
                    names[mark] = path.decode(errors="replace")
                    if marks <= names.keys():
                        return

    failed, started = [each for each in arrivals if each.failed], []
    for folder in configured(Folder) if failed else []:
        marks = {each.mark for each in failed if each.feed.key == folder.key}
        if marks and (folder.key not in _lookups or _lookups[folder.key].done()):
            _lookups[folder.key] = in_background(find, folder, marks)
            started.append(_lookups[folder.key])
    wait(started, NAME_SECONDS)
    return dict(names)


def _new_files(folder: Folder) -> Iterator[tuple[str, ScannedFile]]:
    """The files that have not been read yet, each after its mark. No file is opened."""
    scanned = _walk(Path(folder.path))
    for some in chunks(scanned, MARKS):
        files = {each.mark_in(folder): each for each in some}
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


def _walk(root: Path) -> Iterator[ScannedFile]:
    def check(error: OSError) -> None:
        if Path(error.filename) == root:
            raise SourceFailed(f"The folder cannot be read: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=check):
        subfolders.sort()
        for path in (Path(folder, name) for name in sorted(names)):
            inside = path.relative_to(root).as_posix()
            wanted = kind_of(inside) is Kind.IMAGE and not inside.lower().endswith(UNFINISHED)
            if wanted and (file := ScannedFile.of(path)) and file.size:
                yield file


def _complete(run: Run, files: dict[str, ScannedFile]) -> Generator[Delivery, None, None]:
    """A file that has changed since it was scanned waits for a later round."""
    for done, (mark, file) in enumerate(files.items(), 1):
        run.report(done, len(files), "Reading images")
        if file.unchanged:
            item = _read(file, mark)
            if file.unchanged:
                item.version = file.version
                yield item


def _read(file: ScannedFile, mark: str) -> Delivery:
    if file.size > settings.IRMA_MAX_UPLOAD_BYTES:
        return Delivery.too_large(mark)
    try:
        with file.path.open("rb") as opened:
            return Delivery.of(opened.read(file.size), mark)
    except PermissionError as error:
        return Delivery.unread(f"The file cannot be read: {error.strerror}.", mark)
    except FileNotFoundError:
        return Delivery.unread("The file is no longer there.", mark)
    except OSError as error:  # The network share is the likelier cause, so it is tried again.
        raise SourceFailed(f"A file cannot be read: {error.strerror}.") from None


def _bytes_are_stored(item: Delivery) -> bool:
    """A duplicate may be the same picture in another file, with a header that only it has."""
    if not (item.entry and item.entry.image_id):
        return False
    images = Image.objects.filter(pk=item.entry.image_id, checksum=item.checksum)
    return images.exists() and is_intact(item.checksum)


def _remove(file: ScannedFile) -> None:
    try:
        if file.unchanged:
            file.path.unlink(missing_ok=True)
    except OSError as error:
        raise SourceFailed(f"A stored file cannot be removed: {error.strerror}.") from None
