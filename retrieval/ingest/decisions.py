"""The rules that decide what becomes of each file that has been read.

Nothing here writes. ``writer`` stores what was decided, and ``dry_run`` only counts it.
"""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass

from retrieval.archive.deletion import buried, image_marks
from retrieval.archive.findings import Statement
from retrieval.archive.identity import Patient
from retrieval.archive.labels import Given
from retrieval.archive.models import Collection, Image
from retrieval.archive.upgrade import header_of
from retrieval.ingest.erased_names import NAMELESS
from retrieval.ingest.facts import Facts, Note, header_labels
from retrieval.ingest.models import Entry, Import, Outcome
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.reader import Item

ERASED = "The image or its patient was deleted for good."


@dataclass
class Decision:
    """What becomes of a readable file."""

    item: Item
    #: The file as an unsaved row, or the stored image that has its checksum.
    file: Image
    #: The collection's image that the file is. It is ``file`` itself until a copy is found.
    image: Image
    brought: Facts
    new: bool = False
    #: Another picture has the file's DICOM UIDs.
    repeats_uids: bool = False
    #: The file replaces its image's original.
    corrects: bool = False

    @property
    def holds_image(self) -> bool:
        """A stored copy shows the same picture as the file, so it has the burned-in text too."""
        return self.file.held and not (self.new or self.image.held or self.image.masks)


#: Gives, for each file that was decoded, the collection's image that it is, and whether it is new.
Admit = Callable[[list[Decision]], list[tuple[Image, bool]]]


def skip_erased(record: Import, collection: Collection, batch: Sequence[Item]) -> list[Item]:
    """Marks the files of deleted images and patients as skipped, and returns them.

    A PACS brings nobody back. An import does if the deletion is older than the import.
    """
    options = record.options
    marked = []
    for item in batch:
        if file := item.image:
            patient = patient_of(item, file, options).key_in(collection)
            marked.append((item, image_marks(file) | {file.patient, patient} - {""}))
    since = None if options.from_pacs else record.created
    found = buried((mark for _, marks in marked for mark in marks), since)
    erased = [item for item, marks in marked if not found.isdisjoint(marks)]
    for item in erased:
        item.failure = Outcome.SKIPPED, ERASED
    return erased


def decide(
    options: ImportOptions, batch: Sequence[Item], copies: Mapping[str, Image], admit: Admit
) -> list[Decision]:
    """One decision for each readable file. ``copies`` are the stored images, by checksum."""
    decisions = []
    for item in batch:
        if not item.failure:
            file = item.image or copies[item.checksum]
            decisions.append(Decision(item, file, file, brought_by(item, file, options)))
    decoded = [decision for decision in decisions if decision.item.image]
    uids = [decision.file.instance for decision in decoded]
    for decision, uid, (image, new) in zip(decoded, uids, admit(decoded), strict=True):
        decision.image, decision.new = image, new
        # Matching takes the UID from a file if another picture has it already.
        decision.repeats_uids = new and bool(image.study) and image.instance != uid
    return decisions


def entries_of(
    options: ImportOptions,
    batch: Sequence[Item],
    decisions: Sequence[Decision],
    facts: MutableMapping[int, Facts],
) -> list[Entry]:
    """Each item's entry. ``facts`` has those of the images that are not new, and is updated."""
    readable = iter(decisions)
    return [
        _failure_entry(item, options) if item.failure else _entry(next(readable), facts, options)
        for item in batch
    ]


def _entry(decision: Decision, facts: MutableMapping[int, Facts], options: ImportOptions) -> Entry:
    item, image, brought = decision.item, decision.image, decision.brought
    entry = Entry(path=item.path, image=image, owns=decision.new, brought=brought)
    notes = [item.planned.note]
    if decision.new:
        entry.outcome, facts[image.pk] = Outcome.IMPORTED, brought
    else:
        entry.outcome, entry.before = Outcome.DUPLICATE, facts[image.pk]
        facts[image.pk], conflicts = facts[image.pk].merged(brought, options.update_labels)
        notes += conflicts
    applies = {
        Note.HELD: decision.file.held,
        Note.CORRECTED: decision.corrects,
        Note.REPEATED_UIDS: decision.repeats_uids,
        Note.UNLABELLED: not facts[image.pk].classes,
    }
    notes += [note for note in applies if applies[note]]
    entry.note = " ".join(filter(None, notes))
    return entry


def _failure_entry(item: Item, options: ImportOptions) -> Entry:
    assert item.failure
    outcome, reason = item.failure
    if reason == ERASED and not options.from_pacs:
        # Its path may be the patient's name. Without it, each attempt finds the file anew.
        return Entry(path=NAMELESS, outcome=outcome, note=reason, found_early=True)
    return Entry(path=item.path, outcome=outcome, note=reason)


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
