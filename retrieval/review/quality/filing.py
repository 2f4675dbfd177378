"""An image's filing: all that the quality list corrects, read and changed as one.

A change is an ``Edit``, so it shows under Changes and can be undone. It is also entered in the
deletion log, so that restoring an older backup does not take it back.
"""

from collections.abc import Mapping
from typing import Any

from features.errors import UserError
from features.imaging import UnreadableImage
from retrieval.accounts.models import User
from retrieval.archive import deletion_log
from retrieval.archive.changes import changing
from retrieval.archive.deletion import buried, patient_marks
from retrieval.archive.identity import Patient, link_patients, with_copies
from retrieval.archive.labels import Given, labels_of, replace_labels
from retrieval.archive.models import VOTING, Collection, Edit, EditedImage, Image, Subject
from retrieval.pipeline.redraw import set_mirrored
from retrieval.review.quality.suspicions import refresh

#: Any of the parts that ``filing_of`` gives, as JSON.
Filing = dict[str, Any]
#: The keys of the metadata that a correction may change.
CORRECTABLE = ("view", "body_part", "sex", "age_band")


def filing_of(image: Image) -> Filing:
    labels = labels_of([image.pk])[image.pk]
    return {
        "patient": list(Patient.of(image)),
        "facts": {key: image.metadata.get(key, "") for key in CORRECTABLE},
        "labels": [list(label) for label in labels if label.source in VOTING],
        "mirrored": image.mirrored,
        "held": image.held,
        "overruled": image.overruled,
        "vouched": image.vouched,
    }


def with_facts(metadata: Mapping[str, str], facts: Mapping[str, str]) -> dict[str, str]:
    """A blank fact is taken out."""
    return {key: value for key, value in {**metadata, **facts}.items() if value}


def set_filing(
    collection: Collection, wanted: Mapping[int, Filing], by: User | None, note: str = ""
) -> Edit:
    """Changes the given parts, by image id. Copies in other collections may be among the images."""
    with changing(collection):
        images = Image.objects.select_related("collection").in_bulk(wanted)
        before, after = {}, {}
        for pk, parts in wanted.items():
            now = filing_of(images[pk])
            after[pk] = {name: value for name, value in parts.items() if value != now[name]}
            before[pk] = {name: now[name] for name in after[pk]}
            _check_patient(images[pk], after[pk])
        for pk, parts in after.items():
            _store(images[pk], parts)
        for pk, parts in after.items():
            _note(images[pk], parts)
        refresh(list(wanted))
        return Edit.record(collection, Subject.FILING, before, after, by, note)


def former_filing(entries: list[EditedImage]) -> Mapping[int, Filing]:
    """What an undo restores: all that was changed, or nothing if some of it was changed again."""
    for entry in entries:
        now = filing_of(entry.image)
        if any(now[name] != value for name, value in entry.after.items()):
            return {}
    restored = {entry.image_id: entry.before for entry in entries}
    for entry in entries:
        # A copy that has come to another collection since has taken a move or a flip over.
        if shared := entry.after.keys() & {"patient", "mirrored"}:
            for copy in with_copies([entry.image], everywhere=True):
                now, newer = filing_of(copy), copy.created > entry.edit.created
                if newer and all(now[name] == entry.after[name] for name in shared):
                    restored.setdefault(copy.pk, entry.before)
    return restored


def _check_patient(image: Image, parts: Filing) -> None:
    if "patient" in parts:
        patient = Patient(*parts["patient"])
        present = Image.objects.filter(patient=patient.key_in(image.collection)).exists()
        if not present and buried(patient_marks(patient, image.collection)):
            raise UserError("That patient was deleted for good, so no film can be filed there.")


def _store(image: Image, parts: Filing) -> None:
    fields: Filing = {name: parts[name] for name in parts.keys() & {"held", "overruled", "vouched"}}
    if "patient" in parts:
        fields |= Patient(*parts["patient"]).fields(image.collection)
    if "facts" in parts:
        fields["metadata"] = with_facts(image.metadata, parts["facts"])
    with changing(image.collection) as touched:
        Image.objects.filter(pk=image.pk).update(**fields)
        numbers = [image.patient_number, fields.get("patient_number", "")]
        touched |= {image.pk} | link_patients(image.collection, numbers)
    if "labels" in parts:
        labels = {image.pk: [Given(*label) for label in parts["labels"]]}
        replace_labels(image.collection, labels)
    if "mirrored" in parts:
        try:
            set_mirrored(image, parts["mirrored"])
        except (FileNotFoundError, UnreadableImage):
            raise UserError(f"The original of image {image.pk} cannot be read.") from None


def _note(image: Image, parts: Filing) -> None:
    """Labels stay out of the log, as all other changes of labels do."""
    lasting = {name: value for name, value in parts.items() if name != "labels"}
    if "mirrored" in parts:
        lasting["masks"] = image.masks
    if lasting:
        deletion_log.note_amendment([image], **lasting)
