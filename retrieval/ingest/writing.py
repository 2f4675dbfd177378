"""Stores a batch of files with their entries in one transaction, so each counts exactly once."""

from collections.abc import Sequence

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from retrieval.archive.changes import changing
from retrieval.archive.files import holds, original_name
from retrieval.archive.images import NewImage, add_images, pseudonym, release
from retrieval.archive.labels import Given
from retrieval.archive.models import Image
from retrieval.archive.tombstones import is_erased
from retrieval.ingest.facts import Facts, Note, change_facts, facts_of, header_labels
from retrieval.ingest.models import Entry, Import, Outcome
from retrieval.ingest.options import Options
from retrieval.ingest.reading import Item, describe, stored_copies
from retrieval.pipeline.intake import Intake
from retrieval.pipeline.models import Failure


def write_batch(record: Import, intake: Intake, batch: Sequence[Item]) -> list[Entry]:
    """Returns each item's entry."""
    options = record.options
    damaged = [i for i in batch if not (i.failure or holds(original_name(i.checksum), i.data))]
    with changing(intake.collection) as touched:
        copies = _settle(batch, intake)
        erased = _keep_out_erased(batch) if options.from_pacs else []
        readable = [item for item in batch if not item.failure]
        files = [item.image or copies[item.checksum] for item in readable]
        brought = [brought_by(*pair, options) for pair in zip(readable, files, strict=True)]
        stored = _add(intake, readable, files, brought)
        _mend(damaged)
        old = facts_of(image for image, new in stored if not new)
        facts, read = dict(old), []
        for item, file, given, (image, new) in zip(readable, files, brought, stored, strict=True):
            entry = Entry(path=item.path, image=image, owns=new, brought=given)
            notes = [item.planned.note]
            if new:
                entry.outcome, facts[image.pk] = Outcome.IMPORTED, given
            else:
                entry.outcome, entry.before = Outcome.DUPLICATE, facts[image.pk]
                facts[image.pk], disputes = facts[image.pk].merged(given, options.update_labels)
                notes += disputes
            # The pixels are the same, text and all.
            if file.held and not (new or image.held or image.masks):
                Image.objects.filter(pk=image.pk).update(held=True)
                touched.add(image.pk)
            notes += [Note.HELD * file.held, Note.UNLABELLED * (not facts[image.pk].classes)]
            entry.note = " ".join(filter(None, notes))
            read.append(entry)
        change_facts(intake.collection, old, {pk: facts[pk] for pk in old}, record.owner)
        in_order = iter(read)
        entries = [_failure(item) if item.failure else next(in_order) for item in batch]
        add_entries(record, entries)
    if unused := [file for file in [*files, *erased] if file.pk is None]:
        release(unused)
    return entries


def add_entries(record: Import, entries: list[Entry]) -> None:
    for entry in entries:
        entry.record = record
    Entry.objects.bulk_create(entries)


def _settle(batch: Sequence[Item], intake: Intake) -> dict[str, Image]:
    """Under the lock, makes up for what a deletion has removed since the files were read."""
    known = [item for item in batch if not (item.described or item.failure)]
    copies = stored_copies(known, intake) if known else {}
    for item in batch:
        if item.described:
            item.stage()
        elif not item.failure and item.checksum not in copies:
            describe([item], intake)
    return copies


def _mend(items: Sequence[Item]) -> None:
    """A power cut or a bad disk can spoil an original, and staging skips a name that exists."""
    for item in items:
        if (images := Image.objects.filter(checksum=item.checksum)).exists():
            default_storage.save(original_name(item.checksum), ContentFile(item.data))
            Failure.objects.filter(image__in=images).delete()


def _keep_out_erased(batch: Sequence[Item]) -> list[Image]:
    """Skips the pictures and patients that an admin has deleted. Returns their staged rows."""
    erased = []
    for item in batch:
        instances = item.described.radiograph.instances if item.described else ()
        if item.image and is_erased(item.image.digest, item.image.patient, instances):
            item.failure = Outcome.SKIPPED, "The image or its patient was deleted for good."
            erased.append(item.image)
    return erased


def brought_by(item: Item, file: Image, options: Options) -> Facts:
    planned = item.planned
    labels = tuple(map(Given, planned.labels))
    if planned.from_header:
        labels = header_labels(file.metadata)
    # The label file's id counts as one without an issuer.
    patient = pseudonym(f"|{planned.patient}") if planned.patient else file.patient
    return Facts(labels, patient, planned.split or options.split, planned.findings, planned.notes)


def _add(
    intake: Intake, items: list[Item], files: list[Image], brought: list[Facts]
) -> list[tuple[Image, bool]]:
    """Each file's image in the collection, and whether it is new."""
    staged: dict[int, NewImage] = {}
    for index, (file, facts) in enumerate(zip(files, brought, strict=True)):
        if file.pk is None:
            file.patient, file.split, file.notes = facts.patient, facts.split, facts.notes
            staged[index] = NewImage(file, facts.labels, facts.findings)
    added = dict(zip(staged, add_images(intake.collection, list(staged.values())), strict=True))
    intake.save(
        (image.pk, described.features)
        for index, (image, new) in added.items()
        if new and (described := items[index].described)
    )
    return [added.get(index, (file, False)) for index, file in enumerate(files)]


def _failure(item: Item) -> Entry:
    assert item.failure
    outcome, reason = item.failure
    return Entry(path=item.path, outcome=outcome, note=reason)
