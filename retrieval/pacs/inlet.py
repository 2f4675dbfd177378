"""Leads the files of every kind of source into the import path."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connection
from django.utils import timezone

from features.imaging import BlankImage, NotOneImage, UnwantedImage
from retrieval.archive.changes import changing
from retrieval.archive.files import original_name, thumbnail_name
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Image
from retrieval.core.batching import paced
from retrieval.ingest.destination import destination
from retrieval.ingest.models import Entry, Import, Outcome, Stage
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.reader import Item, describe_batches
from retrieval.ingest.report import count_entries
from retrieval.ingest.tables.cases import Case
from retrieval.ingest.writer import write_batch
from retrieval.jobs.runner import Run
from retrieval.pacs.client import SourceFailed
from retrieval.pacs.configuration import Source
from retrieval.pacs.models import Arrival, Feed
from retrieval.pipeline.intake import Intake
from retrieval.review.predictions import submit_categorising

#: A PACS forwards whole studies, with their reports and cine loops. Those are no failures.
SKIPPED = (UnwantedImage, NotOneImage, BlankImage)
#: This many marks are looked up in one query.
MARKS = 500
#: Each batch is counted and forced onto the disk, so it is larger than that of a folder's import.
BATCH_BYTES = 64 << 20
#: The page that the jobs link to.
PAGE = "/pacs/"


@dataclass
class Delivery(Item):
    """A file from a source.

    Its path is the start of its checksum, because the sender's name for it may be the patient's.
    """

    mark: str = ""
    #: Its ``Arrival.version``.
    version: str = ""
    #: It is set once the file is stored.
    entry: Entry | None = None

    def stage(self) -> None:
        """The slow flush runs once, in a decoder's thread, and leaves little for the batch's."""
        first = self.image is None
        super().stage()
        if first and self.image:
            flush_files([self.image])

    @classmethod
    def of(cls, data: bytes, mark: str = "") -> "Delivery":
        if len(data) > settings.IRMA_MAX_UPLOAD_BYTES:
            return cls.too_large(mark)
        checksum = hashlib.sha256(data).hexdigest()
        return cls(checksum[:16], Case(from_header=True), data, checksum, mark=mark)

    @classmethod
    def unread(cls, reason: str, mark: str) -> "Delivery":
        return cls("unread", Case(), failure=(Outcome.FAILED, reason), mark=mark)

    @classmethod
    def too_large(cls, mark: str) -> "Delivery":
        limit = settings.IRMA_MAX_UPLOAD_BYTES
        return cls.unread(f"The file is larger than {limit:,} bytes (IRMA_MAX_UPLOAD_BYTES).", mark)


def mark_of(source: Source, *identity: object) -> str:
    """The keyed hash by which a file is recognised when its source offers it again."""
    return pseudonym(ascii((source.key, source.collection, *identity)))


class Inlet:
    """Stores a source's files in its collection. A new collection is created as a closed one."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.options = ImportOptions(source.key, source.collection, from_pacs=True)
        self.collection = destination(self.options)
        self.intake = Intake(self.collection)

    def take(self, files: Generator[Delivery, None, None]) -> Generator[list[Delivery], None, None]:
        """Stores the files, and yields each batch once it is on the disk."""
        with closing(describe_batches(files, self.intake, SKIPPED, BATCH_BYTES)) as batches:
            for batch in paced(batches):
                self._store(batch)
                yield batch

    def _store(self, batch: list[Delivery]) -> None:
        with flushed_commits(), changing(self.collection):
            record = self._todays_import()
            entries = write_batch(record, self.intake, batch)
            for item, entry in zip(batch, entries, strict=True):
                item.entry = entry
            flush_files((entry.image for entry in entries if entry.image), uncache=True)
            self._note(record, batch, entries)

    def _todays_import(self) -> Import:
        """A source has one import a day, which is listed, reported and undone like any other."""
        name = f"{self.source}, {timezone.localdate()}"
        today = {"name": name, "collection": self.collection, "stage": Stage.DONE, "job": None}
        found = Import.objects.select_for_update().filter(**today).first()
        return found or Import.objects.create(chosen=asdict(self.options), **today)

    def _note(self, record: Import, batch: list[Delivery], entries: list[Entry]) -> None:
        feed, _ = Feed.objects.get_or_create(key=self.source.key)
        Arrival.objects.bulk_create(
            Arrival(
                feed=feed,
                mark=item.mark,
                version=item.version,
                entry=entry,
                failed=entry.outcome == Outcome.FAILED,
            )
            for item, entry in zip(batch, entries, strict=True)
        )
        added = Counter(count_entries(Entry.objects.filter(pk__in=[e.pk for e in entries])))
        record.store(counts={name: record.counts.get(name, 0) + n for name, n in added.items()})
        Feed.objects.filter(pk=feed.pk).update(counts=dict(Counter(feed.counts) + added))


def feed(
    run: Run,
    inlet: Inlet,
    files: Generator[Delivery, None, None],
    stored: Callable[[Delivery], None] = lambda _: None,
) -> dict[str, int]:
    """Stores, prepares and categorises. Returns the count of each outcome, over all attempts.

    If the source fails, the files that it has given until then are stored first.
    """
    counts = Counter(run.checkpoint)
    failure = None

    def until_failure() -> Generator[Delivery, None, None]:
        nonlocal failure
        try:
            yield from files
        except SourceFailed as error:
            failure = error

    with closing(inlet.take(until_failure())) as batches:
        for batch in batches:
            for item in batch:
                stored(item)
            counts.update(str(item.entry.outcome) for item in batch if item.entry)
            run.report(run.job.done, run.job.total, run.job.stage, dict(counts))
    done = run.job.done
    if counts["imported"]:
        inlet.intake.finish(run.report)
        submit_categorising(inlet.collection)
    if failure:
        raise failure
    run.report(done, done)
    return dict(counts)


def flush_files(images: Iterable[Image], uncache: bool = False) -> None:
    """Forces the images' originals and thumbnails onto the disk, with their folders.

    With ``uncache`` they leave the page cache, from which a long pull would push the index.
    """
    names: set[Path] = set()
    for image in images:
        for name in map(Path, [original_name(image.checksum), thumbnail_name(image.digest)]):
            names |= {name, *name.parents}
    for name in names:
        with suppress(FileNotFoundError):  # Not yet written, or deleted meanwhile.
            descriptor = os.open(default_storage.path(str(name)), os.O_RDONLY)
            try:
                os.fsync(descriptor)
                if uncache and hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            finally:
                os.close(descriptor)


@contextmanager
def flushed_commits() -> Iterator[None]:
    """Makes SQLite flush each commit to the disk, as PostgreSQL always does."""
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA synchronous=FULL")
        try:
            yield
        finally:
            cursor.execute("PRAGMA synchronous=NORMAL")
