"""Stores a batch of files with their entries in one transaction, so each counts exactly once."""

from collections.abc import Sequence

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Q

from retrieval.accounts import audit
from retrieval.archive import deletion_log
from retrieval.archive.changes import changing
from retrieval.archive.deletion import buried, image_marks
from retrieval.archive.files import holds, original_name
from retrieval.archive.findings import Statement
from retrieval.archive.identity import KnownImages, Patient, link_patients, with_copies
from retrieval.archive.images import NewImage, add_images, release, set_held
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import Collection, Image, Reading, Source
from retrieval.archive.upgrade import header_of, identify
from retrieval.ingest.erased_names import NAMELESS, without_erased
from retrieval.ingest.facts import Facts, Note, change_facts, facts_of, header_labels
from retrieval.ingest.models import Entry, Import, Outcome
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.reader import Item, describe, stored_copies
from retrieval.pipeline.intake import Intake
from retrieval.pipeline.models import Failure

ERASED = "The image or its patient was deleted for good."
CORRECTED_FIELDS = ("checksum", "metadata", "study", "instance", "source_instance")


def is_correction(item: Item, image: Image) -> bool:
    """Whether a file of the same instance states something new.

    An anonymised copy does not, and nor does a file that a correction has replaced before.
    """
    file = item.image
    if not file or file.checksum in (image.checksum, *image.former):
        return False
    stated, stored = Patient.of(file), Patient.of(image)
    if stored.key and (stored.local or not stated.key):
        return False
    # A reduced copy has another spacing.
    new = dict(file.metadata.items() - image.metadata.items()).keys() - {"pixel_spacing"}
    other_patient = stated.key and not (stored.key and stored.agrees_with(stated))
    # A restore brings back the replaced file, under the corrected patient.
    restored = image.checksum in image.former
    return bool(new or other_patient or restored) and _is_same_instance(item, image)


def _is_same_instance(item: Item, image: Image) -> bool:
    """A correction may also move an instance to another study, and then keeps its pixels."""
    if not (item.image and item.described and item.image.instance):
        return False
    if item.image.instance == image.instance:
        return True
    stored, sent = (header_of(image) or ("", ()))[1], item.described.radiograph.instances
    return bool(stored) and stored[0].partition("|")[2] == sent[0].partition("|")[2]


def correct(image: Image, file: Image) -> list[Image]:
    """Gives the file to the image, and to its copies in all collections that had the same fault.

    Call it inside ``changing``. Returns their rows as they were, to ``release`` afterwards.
    """
    image.refresh_from_db()
    copies = with_copies([Image.objects.get(pk=image.pk)], everywhere=True)
    old = [c for c in copies if (c.instance, c.patient) == (image.instance, image.patient)]
    patient = Patient.of(file)
    for copy in old:
        fields = {name: getattr(file, name) for name in CORRECTED_FIELDS}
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


def write_batch(record: Import, intake: Intake, batch: Sequence[Item]) -> list[Entry]:
    """Returns each item's entry."""
    options = record.options
    damaged = [i for i in batch if not (i.failure or holds(original_name(i.checksum), i.data))]
    staged = [item.image for item in batch if item.image]
    # After an upgrade, a PACS does not wait until all stored headers have been read.
    studies, digests = {file.study for file in staged} - {""}, {file.digest for file in staged}
    identify(Image.objects.filter(Q(study__in=studies) | Q(digest__in=digests)))
    with changing(intake.collection):
        copies = _settle(batch, intake)
        unused = _keep_out_erased(record, intake.collection, batch)
        readable = [item for item in batch if not item.failure]
        files = [item.image or copies[item.checksum] for item in readable]
        brought = [brought_by(*pair, options) for pair in zip(readable, files, strict=True)]
        uids = [file.instance for file in files]
        stored = _add(intake, readable, files, brought)
        _mend(damaged)
        corrected = set()
        for item, file, (image, new) in zip(readable, files, stored, strict=True):
            if options.from_pacs and not new and is_correction(item, image):
                unused += correct(image, file)
                corrected.add(file.checksum)
        old = facts_of(image for image, new in stored if not new)
        facts, read = dict(old), []
        rows = zip(readable, files, uids, brought, stored, strict=True)
        for item, file, uid, given, (image, new) in rows:
            entry = Entry(path=item.path, image=image, owns=new, brought=given)
            notes = [item.planned.note]
            if new:
                entry.outcome, facts[image.pk] = Outcome.IMPORTED, given
            else:
                entry.outcome, entry.before = Outcome.DUPLICATE, facts[image.pk]
                facts[image.pk], disputes = facts[image.pk].merged(given, options.update_labels)
                notes += disputes
            # The picture is the same, text and all.
            if file.held and not (new or image.held or image.masks):
                set_held(image, True)
            applies = {
                Note.HELD: file.held,
                Note.CORRECTED: file.checksum in corrected,
                Note.REPEATED_UIDS: new and file.study and uid != file.instance,
                Note.UNLABELLED: not facts[image.pk].classes,
            }
            entry.note = " ".join(filter(None, notes + [n for n in applies if applies[n]]))
            read.append(entry)
        change_facts(intake.collection, old, {pk: facts[pk] for pk in old}, record.owner)
        in_order = iter(read)
        entries = [_failure(item, record) if item.failure else next(in_order) for item in batch]
        add_entries(record, entries)
        unused += [file for file in files if file.pk is None]
    if unused:
        # A replaced original may go only once the row that names the new one is committed.
        if corrected:
            transaction.on_commit(lambda: release(unused))
        else:
            release(unused)
    return entries


def add_entries(record: Import, entries: list[Entry]) -> None:
    for entry in entries:
        entry.record = record
    Entry.objects.bulk_create(without_erased(record, entries))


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


def _keep_out_erased(record: Import, collection: Collection, batch: Sequence[Item]) -> list[Image]:
    """Skips the images and patients that an admin has deleted. Returns their staged rows.

    A PACS brings nobody back, and an import only those who were deleted before it was made.
    """
    options = record.options
    staged = [(item, item.image) for item in batch if item.image]
    patients = [patient_of(item, file, options).key_in(collection) for item, file in staged]
    marks = [
        image_marks(file) | {file.patient, patient} - {""}
        for (_, file), patient in zip(staged, patients, strict=True)
    ]
    found = buried(set().union(*marks), None if options.from_pacs else record.created)
    erased = []
    for (item, file), own in zip(staged, marks, strict=True):
        if not found.isdisjoint(own):
            item.failure = Outcome.SKIPPED, ERASED
            erased.append(file)
            if options.from_pacs and file.patient in found:
                _hold_misfiled(item, file, collection)
    return erased


def _hold_misfiled(item: Item, file: Image, collection: Collection) -> None:
    """A correction may say that a stored image is a deleted patient's. An admin decides on that."""
    image = KnownImages(collection, [file]).match(file)
    if image and is_correction(item, image):
        set_held(image, True)
        item.failure = Outcome.SKIPPED, f"{ERASED} Image {image.pk} is the same, and is now held."


def patient_of(item: Item, file: Image, options: ImportOptions) -> Patient:
    """The table's patient, unless the header has the same id and so knows its issuer."""
    stated = Patient.of(file)
    if not item.planned.patient:
        return stated
    listed = Patient.from_table(item.planned.patient, options.issuer)
    return stated if listed.local and listed.number == stated.number else listed


def brought_by(item: Item, file: Image, options: ImportOptions) -> Facts:
    planned = item.planned
    labels = tuple(map(Given, planned.labels))
    if planned.from_header:
        labels = header_labels(file.metadata)
    patient = patient_of(item, file, options)
    findings = tuple(Statement(name, True) for name in planned.findings)
    return Facts(labels, patient, planned.split or options.split, findings, planned.notes)


def _add(
    intake: Intake, items: list[Item], files: list[Image], brought: list[Facts]
) -> list[tuple[Image, bool]]:
    """Each file's image in the collection, and whether it is new."""
    staged: dict[int, NewImage] = {}
    for index, (file, facts) in enumerate(zip(files, brought, strict=True)):
        if file.pk is None:
            vars(file).update(facts.patient.fields(intake.collection))
            file.split, file.notes = facts.split, facts.notes
            staged[index] = NewImage(file, facts.labels, facts.findings)
    added = dict(zip(staged, add_images(intake.collection, list(staged.values())), strict=True))
    intake.save(
        (image.pk, described.features)
        for index, (image, new) in added.items()
        if new and (described := items[index].described)
    )
    return [added.get(index, (file, False)) for index, file in enumerate(files)]


def _failure(item: Item, record: Import) -> Entry:
    assert item.failure
    outcome, reason = item.failure
    if reason == ERASED and not record.options.from_pacs:
        # Its path may be the patient's name. Without it, each attempt finds the file anew.
        return Entry(path=NAMELESS, outcome=outcome, note=reason, found_early=True)
    return Entry(path=item.path, outcome=outcome, note=reason)
