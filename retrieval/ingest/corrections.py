"""A PACS sends an instance again after its header was corrected. The new file replaces the old."""

from retrieval.accounts import audit
from retrieval.archive import deletion_log
from retrieval.archive.changes import changing
from retrieval.archive.identity import Patient, link_patients, with_copies
from retrieval.archive.labels import labels_of, set_labels
from retrieval.archive.models import Image, Reading, Source
from retrieval.ingest.facts import header_labels


def is_correction(file: Image, image: Image) -> bool:
    """Whether a file of the same instance states something new. An anonymised copy does not."""
    if not file.instance or file.instance != image.instance or file.checksum == image.checksum:
        return False
    stated, stored = Patient.of(file), Patient.of(image)
    if stored.key and (stored.local or not stated.key):
        return False
    # A reduced copy has another spacing.
    new = dict(file.metadata.items() - image.metadata.items()).keys() - {"pixel_spacing"}
    return bool(new) or (bool(stated.key) and not (stored.key and stored.agrees_with(stated)))


def correct(image: Image, file: Image) -> list[Image]:
    """Gives the file to the image, and to its copies in all collections that had the same fault.

    Call it inside ``changing``. Returns their rows as they were, to ``release`` afterwards.
    """
    copies = with_copies([Image.objects.get(pk=image.pk)], everywhere=True)
    old = [
        copy for copy in copies if (copy.instance, copy.patient) == (file.instance, image.patient)
    ]
    patient = Patient.of(file)
    for copy in old:
        fields = {name: getattr(file, name) for name in ("checksum", "metadata", "study")}
        if file.digest != copy.original_digest:
            fields["reading"] = Reading.IDENTIFIED  # A job draws it again.
        with changing(copy.collection) as touched:
            Image.objects.filter(pk=copy.pk).update(**fields, **patient.fields(copy.collection))
            touched |= {copy.pk} | link_patients(
                copy.collection, [copy.patient_number, patient.number]
            )
        _correct_labels(copy, file)
    if patient.key != image.patient:
        deletion_log.note_amendment(old, patient=patient)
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
