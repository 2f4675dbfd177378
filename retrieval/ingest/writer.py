"""Stores a batch of files with their entries in one transaction, so each counts exactly once."""

from collections.abc import Sequence
from functools import partial

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Q

from features.imaging.facts import facts_in
from retrieval.accounts import audit
from retrieval.archive import deletion_log
from retrieval.archive.changes import changing
from retrieval.archive.deletion import buried
from retrieval.archive.files import holds, original_name
from retrieval.archive.identity import (
    LINK_FIELDS,
    KnownImages,
    Patient,
    as_corrected,
    link_patients,
    with_copies,
)
from retrieval.archive.images import NewImage, add_images, release, set_held
from retrieval.archive.labels import labels_of, set_labels
from retrieval.archive.models import Collection, Image, Reading, Source
from retrieval.archive.upgrade import identify
from retrieval.ingest.decisions import (
    ERASED,
    FileDecision,
    decide,
    entries_of,
    is_correction,
    skip_erased,
)
from retrieval.ingest.erased_names import without_erased
from retrieval.ingest.facts import change_facts, detail_fields, facts_of, header_labels
from retrieval.ingest.models import Entry, Import, Outcome
from retrieval.ingest.reader import Item, describe, stored_copies
from retrieval.pipeline.intake import Intake
from retrieval.pipeline.models import Failure

CORRECTED_FIELDS = ("checksum", "metadata", "study", "instance", "source_instance", *LINK_FIELDS)


def write_batch(record: Import, intake: Intake, batch: Sequence[Item]) -> list[Entry]:
    """Returns each item's entry."""
    options, collection = record.options, intake.collection
    damaged = [i for i in batch if not (i.failure or holds(original_name(i.checksum), i.data))]
    staged = [item.image for item in batch if item.image]
    # After an upgrade, a PACS does not wait until all stored headers have been read.
    studies, digests = {file.study for file in staged} - {""}, {file.digest for file in staged}
    identify(Image.objects.filter(Q(study__in=studies) | Q(digest__in=digests)))
    with changing(collection):
        copies = _restage(batch, intake)
        for item in skip_erased(record, collection, batch):
            if options.from_pacs:
                _hold_misfiled(item, collection)
        decisions = decide(options, batch, copies, partial(_add, intake))
        _mend(damaged)
        replaced = _apply_corrections(decisions) if options.from_pacs else []
        for decision in decisions:
            if decision.holds_image:
                set_held(decision.image, True)
        old = facts_of(decision.image for decision in decisions if not decision.new)
        facts = dict(old)
        entries = entries_of(options, batch, decisions, facts)
        change_facts(collection, old, {pk: facts[pk] for pk in old}, record.owner)
        add_entries(record, entries)
    files = [item.image for item in batch if item.image]
    unused = [file for file in files if file.pk is None]
    if replaced:
        # A replaced original may go only once the row that names the new one is committed.
        transaction.on_commit(lambda: release(replaced + unused))
    elif unused:
        release(unused)
    return entries


def add_entries(record: Import, entries: list[Entry]) -> None:
    for entry in entries:
        entry.record = record
    Entry.objects.bulk_create(without_erased(record, entries))


def _restage(batch: Sequence[Item], intake: Intake) -> dict[str, Image]:
    """Stores again what a deletion has removed since the files were read. Call it under the lock.

    Returns the stored images that have the checksums of the files that were not decoded.
    """
    known = [item for item in batch if not (item.described or item.failure)]
    copies = stored_copies(known, intake.collection) if known else {}
    for item in batch:
        if item.described:
            item.stage()
        elif not item.failure and item.checksum not in copies:
            describe([item], intake)
    return copies


def _add(intake: Intake, decisions: list[FileDecision]) -> list[tuple[Image, bool]]:
    """Stores the files that are new, with their features."""
    staged = []
    for decision in decisions:
        file, facts = decision.file, decision.brought
        vars(file).update(facts.patient.fields(intake.collection))
        vars(file).update(detail_fields(file.metadata, decision.details))
        file.split, file.notes = facts.split, facts.notes
        staged.append(NewImage(file, facts.labels, facts.findings))
    added = add_images(intake.collection, staged)
    intake.save(
        (image.pk, described.features)
        for decision, (image, new) in zip(decisions, added, strict=True)
        if new and (described := decision.item.described)
    )
    return added


def _mend(items: Sequence[Item]) -> None:
    """A power cut or a bad disk can spoil an original, and staging skips a name that exists."""
    for item in items:
        if (images := Image.objects.filter(checksum=item.checksum)).exists():
            default_storage.save(original_name(item.checksum), ContentFile(item.data))
            Failure.objects.filter(image__in=images).delete()


def _hold_misfiled(item: Item, collection: Collection) -> None:
    """A correction may say that a stored image is a deleted patient's. An admin decides on that."""
    if not (file := item.image) or not buried([file.patient]):
        return
    image = KnownImages(collection, [file]).match(file)
    if image and is_correction(item, image):
        set_held(image, True)
        item.failure = Outcome.SKIPPED, f"{ERASED} Image {image.pk} is the same, and is now held."


def _apply_corrections(decisions: Sequence[FileDecision]) -> list[Image]:
    """Returns the replaced rows. One at a time, because a batch may correct an image twice."""
    replaced, checksums = [], set()
    for decision in decisions:
        if not decision.new and is_correction(decision.item, decision.image):
            replaced += correct(decision.image, decision.file)
            checksums.add(decision.file.checksum)
        decision.corrects = decision.file.checksum in checksums
    return replaced


def correct(image: Image, file: Image) -> list[Image]:
    """Gives the file to the image, and to its copies in all collections that had the same fault.

    Call it inside ``changing``. Returns their rows as they were, to ``release`` afterwards.
    """
    image.refresh_from_db()
    file = as_corrected(file, image)
    copies = with_copies([Image.objects.get(pk=image.pk)], everywhere=True)
    old = [c for c in copies if (c.instance, c.patient) == (image.instance, image.patient)]
    patient = Patient.of(file)
    for copy in old:
        fields = {name: getattr(file, name) for name in CORRECTED_FIELDS}
        fields["metadata"] = facts_in(copy.metadata) | file.metadata  # A table may have added some.
        fields["former"] = sorted({*copy.former, copy.checksum} - {file.checksum})
        if file.digest != copy.original_digest:
            fields["reading"] = Reading.IDENTIFIED  # A job draws it again.
        with changing(copy.collection) as touched:
            Image.objects.filter(pk=copy.pk).update(**fields, **patient.fields(copy.collection))
            numbers = [copy.patient_number, patient.number]
            touched |= {copy.pk} | link_patients(copy.collection, numbers)
        _correct_labels(copy, file)
        deletion_log.note_amendment([copy], patient=patient, former=fields["former"])
    action = "correct header" if patient.key == image.patient else "correct patient"
    audit.record(None, action, images=[copy.pk for copy in old])
    image.refresh_from_db()
    return old


def _correct_labels(image: Image, file: Image) -> None:
    """Labels that came from the old header follow the new one. Those of a person stay."""
    labels, stated = labels_of([image.pk])[image.pk], header_labels(file.metadata)
    from_header = labels and all(label.source == Source.DICOM for label in labels)
    if from_header and stated and stated != header_labels(image.metadata):
        set_labels(image.collection, {image.pk: stated}, note="corrected by the PACS")
