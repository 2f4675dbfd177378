"""The rules that decide what becomes of each file that has been read.

Nothing here writes. ``writer`` stores what was decided, and ``dry_run`` only counts it.
"""

import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass

from retrieval.archive.deletion import buried, image_marks
from retrieval.archive.findings import Outline, Statement, normalised
from retrieval.archive.identity import Patient, as_corrected, pseudonym
from retrieval.archive.label_files import HASHED
from retrieval.archive.labels import Given
from retrieval.archive.models import VOTING, Collection, Image
from retrieval.archive.upgrade import header_of
from retrieval.ingest.erased_names import NAMELESS
from retrieval.ingest.facts import Facts, Note, details_of, header_labels, with_details
from retrieval.ingest.models import Entry, Import, Outcome
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.reader import Item
from retrieval.ingest.tables.matching import UID
from retrieval.ingest.tables.outlines import Drawn

ERASED = "The image or its patient was deleted for good."


@dataclass
class FileDecision:
    """What becomes of a readable file."""

    item: Item
    #: The file as an unsaved row, or the stored image that has its checksum.
    file: Image
    #: The collection's image that the file is. It is ``file`` itself until a copy is found.
    image: Image
    brought: Facts
    #: The details that the file's own header has.
    stated: Mapping[str, str]
    new: bool = False
    #: Another picture has the file's DICOM UIDs.
    repeats_uids: bool = False
    #: The file replaces its image's original.
    corrects: bool = False

    @property
    def details(self) -> dict[str, str]:
        return with_details(self.stated, self.brought.details)

    @property
    def holds_image(self) -> bool:
        """A stored copy shows the same picture as the file, so it has the burned-in text too."""
        return self.file.held and not (self.new or self.image.held or self.image.masks)


#: Gives, for each file that was decoded, the collection's image that it is, and whether it is new.
Admit = Callable[[list[FileDecision]], list[tuple[Image, bool]]]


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
) -> list[FileDecision]:
    """One decision for each readable file. ``copies`` are the stored images, by checksum."""
    decisions = []
    for item in batch:
        if not item.failure:
            file = item.image or copies[item.checksum]
            decisions.append(
                FileDecision(item, file, file, brought_by(item, file, options), details_of(file))
            )
    decoded = [decision for decision in decisions if decision.item.image]
    uids = [decision.file.instance for decision in decoded]
    for decision, uid, (image, new) in zip(decoded, uids, admit(decoded), strict=True):
        decision.image, decision.new = image, new
        # Matching takes the UID from a file if another picture has it already.
        decision.repeats_uids = new and "study" in decision.stated and image.instance != uid
    for decision in decisions:
        decision.brought = decision.brought.as_corrected(decision.image)
    return decisions


def entries_of(
    options: ImportOptions,
    batch: Sequence[Item],
    decisions: Sequence[FileDecision],
    facts: MutableMapping[int, Facts],
) -> list[Entry]:
    """Each item's entry. ``facts`` has those of the images that are not new, and is updated."""
    readable = iter(decisions)
    return [
        _failure_entry(item, options) if item.failure else _entry(next(readable), facts, options)
        for item in batch
    ]


def _entry(
    decision: FileDecision, facts: MutableMapping[int, Facts], options: ImportOptions
) -> Entry:
    item, image, brought = decision.item, decision.image, decision.brought
    entry = Entry(path=item.path, image=image, owns=decision.new, brought=brought)
    notes = [item.planned.remark]
    if decision.new:
        entry.outcome, entry.before = Outcome.IMPORTED, Facts(details=decision.stated)
        facts[image.pk] = brought._replace(details=decision.details, lists_all=False)
    else:
        entry.outcome, entry.before = Outcome.DUPLICATE, facts[image.pk]
        facts[image.pk], conflicts = facts[image.pk].merged(brought, options.update_labels)
        notes += conflicts
        if image.path != item.path and not options.from_pacs:
            notes.append(f"It is the same picture as {image.path}.")
    applies = {
        Note.HELD: decision.file.held,
        Note.CORRECTED: decision.corrects,
        Note.REPEATED_UIDS: decision.repeats_uids,
        Note.STRAY_OUTLINES: item.planned.outlines and not _outlines(item, decision.file),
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
    if hashed := re.fullmatch(
        rf"{HASHED}(?:([0-9a-f]{{32}})\.)?([0-9a-f]{{32}})", item.planned.patient
    ):
        return Patient(hashed[1] or hashed[2], hashed[2], local=not hashed[1])
    listed = Patient.from_table(item.planned.patient, options.issuer)
    return stated if listed.local and listed.number == stated.number else listed


def brought_by(item: Item, file: Image, options: ImportOptions) -> Facts:
    case = item.planned
    sources = case.sources * len(case.labels) if len(case.sources) == 1 else case.sources
    if len(sources) == len(case.labels) and set(sources) <= set(VOTING):
        labels = tuple(map(Given, case.labels, sources))
    else:
        labels = tuple(map(Given, case.labels))
    if case.from_header:
        labels = header_labels(with_details(file.metadata, dict(case.facts)))
    patient, details = patient_of(item, file, options), dict(case.facts)
    if case.study and not file.study:
        details["study"] = _study(case.study, patient, options)
    findings = [Statement(name, False) for name in case.absent]
    findings += [Statement(name, True) for name in case.present]
    findings += [Statement(name, True, outlines=[points]) for name, points in _outlines(item, file)]
    stated = tuple(normalised(findings))
    return Facts(labels, patient, case.split, stated, case.notes, details, case.lists_all)


def _outlines(item: Item, file: Image) -> list[tuple[str, Outline]]:
    """As fractions. If one does not fit, all were drawn on another picture, and none is kept."""
    fitted = [
        (name, points)
        for name, drawn in item.planned.outlines
        if (points := Drawn(*drawn).fractions(file.width, file.height))
    ]
    return list(fitted) if len(fitted) == len(item.planned.outlines) else []


def _study(study: str, patient: Patient, options: ImportOptions) -> str:
    """A UID is hashed as a header's is. Any other id holds for one patient of one issuer."""
    if found := re.fullmatch(rf"{HASHED}([0-9a-f]{{32}})", study):
        return found[1]
    if UID.fullmatch(study):
        return pseudonym(f"{options.issuer}|{study}")
    return pseudonym(f"{options.issuer or options.collection}|{patient.number}|{study}")


def is_correction(item: Item, image: Image) -> bool:
    """Whether a file of the same instance states something new.

    An anonymised copy does not, and nor does a file that a correction has replaced before.
    """
    file = item.image and as_corrected(item.image, image)
    if not file or file.checksum in (image.checksum, *image.former):
        return False
    stated, stored = Patient.of(file), Patient.of(image)
    if stored.key and (stored.local or not stated.key):
        return False
    # A reduced copy has another spacing, and 0.1.0 kept no time.
    minor = {"pixel_spacing"} | ({"study_time"} - image.metadata.keys())
    new = dict(file.metadata.items() - image.metadata.items()).keys() - minor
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
