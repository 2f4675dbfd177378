"""A dry run: the import's own reader and rules, with scratch files in place of the archive."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from itertools import count
from typing import Any

from django.utils import timezone

from features.engine.plan import Plan
from retrieval.archive.identity import KnownImages, stored_thumbnail
from retrieval.archive.models import Collection, Image
from retrieval.core.disk import DiskDict
from retrieval.ingest import report
from retrieval.ingest.decisions import FileDecision, decide, entries_of, skip_erased
from retrieval.ingest.destination import existing
from retrieval.ingest.facts import Facts, Note, facts_of
from retrieval.ingest.models import Entry, Import, Outcome
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.plan import ImportPlan
from retrieval.ingest.reader import Item, describe, read_batches, stored_copies
from retrieval.ingest.services import stopped_import
from retrieval.pipeline.intake import Intake


def dry_run(options: ImportOptions, plan: ImportPlan) -> dict[str, Any]:
    """The counts and the ``failed`` of the import. Uses up ``plan.files``. Raises SourceError."""
    record = stopped_import(options) or Import(chosen=asdict(options), created=timezone.now())
    intake = _DecodingOnly(existing(options) or Collection(name=options.collection))
    archive = _ScratchArchive(record, intake)
    outcomes = Counter(issue.outcome for issue in plan.issues)
    failed = [(path, note) for path, outcome, note in plan.issues if outcome == Outcome.FAILED]
    noted = {note: DiskDict[None]() for note in Note}
    with closing(read_batches(options, plan.files, intake, dry=True)) as batches:
        for entry in (entry for batch in batches for entry in archive.take(batch)):
            outcomes[Outcome(entry.outcome)] += 1
            if entry.outcome == Outcome.FAILED:
                failed.append((entry.path, entry.note))
            for note in Note:
                if entry.image_id and note in entry.note:
                    noted[note].add(str(entry.image_id), None)
    counts = {name: outcomes[outcome] for name, outcome in report.OUTCOMES.items()}
    counts |= {note.name.lower(): len(images) for note, images in noted.items()}
    # A later copy of the picture may have brought a label.
    counts["unlabelled"] = sum(not archive.facts[pk].classes for pk in noted[Note.UNLABELLED])
    return counts | {"failed": report.as_failures(failed)}


class _DecodingOnly(Intake):
    """An intake with an empty plan, so it computes no features and registers no contexts."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.plan = collection, Plan({}, {})


class _ScratchArchive:
    """What the import would have stored so far. Its new images have negative ids."""

    def __init__(self, record: Import, intake: Intake) -> None:
        self._record, self._intake = record, intake
        self._ids = count(-1, -1)
        self._images = DiskDict[Image]()
        self._thumbnails = DiskDict[bytes]()
        #: By image id, for each image that the import has met.
        self.facts = DiskDict[Facts]()

    def take(self, batch: Sequence[Item]) -> list[Entry]:
        """The counterpart of ``writer.write_batch``."""
        options, collection = self._record.options, self._intake.collection
        copies = stored_copies(batch, collection)
        for item in batch:
            if not (item.failure or item.image or item.checksum in copies):
                describe([item], self._intake)  # Its stored copy has just been deleted.
        skip_erased(self._record, collection, batch)
        decisions = decide(options, batch, copies, self._admit)
        known = {decision.image.pk: decision.image for decision in decisions if not decision.new}
        facts = {pk: met for pk in known if (met := self.facts.get(str(pk)))}
        facts |= facts_of(image for pk, image in known.items() if pk > 0 and pk not in facts)
        entries = entries_of(options, batch, decisions, facts)
        self.facts.store((str(pk), each) for pk, each in facts.items())
        return entries

    def _admit(self, decisions: list[FileDecision]) -> list[tuple[Image, bool]]:
        files = [decision.file for decision in decisions]
        for decision in decisions:
            decision.file.pk = next(self._ids)
            # Thumbnails are compared only between files that have the same DICOM UIDs.
            if decision.file.instance and (described := decision.item.described):
                self._thumbnails.add(decision.file.digest, described.thumbnail)
        known = KnownImages(self._intake.collection, files, self._images, self._thumbnail)
        return [known.admit(file) for file in files]

    def _thumbnail(self, image: Image) -> bytes:
        return self._thumbnails.get(image.digest) or stored_thumbnail(image)
