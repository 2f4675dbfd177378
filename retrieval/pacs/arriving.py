"""Leads the files of all three kinds of source into the import path."""

import hashlib
import time
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass

from django.conf import settings
from django.utils import timezone

from features.imaging import BlankImage, NotOneImage, UnwantedImage
from retrieval.archive.changes import changing
from retrieval.archive.identity import pseudonym
from retrieval.batching import PAUSE
from retrieval.ingest.destination import destination
from retrieval.ingest.models import Entry, Import, Outcome, Stage
from retrieval.ingest.options import Options
from retrieval.ingest.planning import Planned
from retrieval.ingest.reading import Item, describe_batches
from retrieval.ingest.report import count_entries
from retrieval.ingest.writing import write_batch
from retrieval.pacs.configuration import Source
from retrieval.pacs.durability import flush_files, flushed_commits
from retrieval.pacs.models import Arrival, Feed
from retrieval.pipeline.intake import Intake

#: A PACS forwards whole studies, with their reports and cine loops. Those are no failures.
SKIPPED = (UnwantedImage, NotOneImage, BlankImage)
#: So many marks are looked up in one query.
MARKS = 500


@dataclass
class Delivery(Item):
    """Its path is the start of its checksum: a sender's own name for it may be the patient's."""

    mark: str = ""
    #: Once it is stored.
    entry: Entry | None = None

    @classmethod
    def of(cls, data: bytes, mark: str = "") -> "Delivery":
        if len(data) > settings.IRMA_MAX_UPLOAD_BYTES:
            return cls.too_large(mark)
        checksum = hashlib.sha256(data).hexdigest()
        return cls(checksum[:16], Planned(from_header=True), data, checksum, mark=mark)

    @classmethod
    def unread(cls, reason: str, mark: str) -> "Delivery":
        return cls("unread", Planned(), failure=(Outcome.FAILED, reason), mark=mark)

    @classmethod
    def too_large(cls, mark: str) -> "Delivery":
        limit = settings.IRMA_MAX_UPLOAD_BYTES
        return cls.unread(f"The file is larger than {limit:,} bytes (IRMA_MAX_UPLOAD_BYTES).", mark)


def mark_of(source: Source, *identity: object) -> str:
    return pseudonym(ascii((source.key, source.collection, *identity)))


class Inlet:
    """A source's way into its collection, which is made, closed, if it is new. Raises Refused."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.options = Options(source.key, source.collection, from_pacs=True)
        self.collection = destination(self.options)
        self.intake = Intake(self.collection)

    def take(self, files: Generator[Delivery, None, None]) -> Generator[list[Delivery], None, None]:
        """Stores the files, and yields each batch once it is on the disk."""
        with closing(describe_batches(files, self.intake, SKIPPED)) as batches:
            for batch in batches:
                self._store(batch)
                yield batch
                time.sleep(PAUSE)

    def _store(self, batch: list[Delivery]) -> None:
        # The slow flush comes before the lock, so that the one under it has little left to do.
        flush_files(item.image for item in batch if item.image)
        with flushed_commits(), changing(self.collection):
            record = self._todays_import()
            entries = write_batch(record, self.intake, batch)
            for item, entry in zip(batch, entries, strict=True):
                item.entry = entry
            flush_files(entry.image for entry in entries if entry.image)
            self._note(record, batch, entries)

    def _todays_import(self) -> Import:
        """One a day, which is listed, reported and undone like any other import."""
        name = f"{self.source}, {timezone.localdate()}"
        today = {"name": name, "collection": self.collection, "stage": Stage.DONE, "job": None}
        found = Import.objects.select_for_update().filter(**today).first()
        return found or Import.objects.create(chosen=asdict(self.options), **today)

    def _note(self, record: Import, batch: list[Delivery], entries: list[Entry]) -> None:
        feed, _ = Feed.objects.get_or_create(key=self.source.key)
        Arrival.objects.bulk_create(
            Arrival(feed=feed, mark=item.mark, entry=entry, failed=entry.outcome == Outcome.FAILED)
            for item, entry in zip(batch, entries, strict=True)
        )
        added = Counter(count_entries(Entry.objects.filter(pk__in=[e.pk for e in entries])))
        record.store(counts={name: record.counts.get(name, 0) + n for name, n in added.items()})
        Feed.objects.filter(pk=feed.pk).update(counts=dict(Counter(feed.counts) + added))
