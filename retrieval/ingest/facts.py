"""An image's labels, patient, split, findings and notes, and what a second copy does to them."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from retrieval.accounts.models import User
from retrieval.archive.categories import key_of
from retrieval.archive.changes import changing
from retrieval.archive.findings import Statement, normalised, set_findings, statements_of
from retrieval.archive.identity import Patient, link_patients
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import VOTING, Collection, Image, Source


class Note(StrEnum):
    """The sentences of an entry's note. Each is counted under its name."""

    UNLABELLED = "It has no label."
    HELD = "Its header says that text is burned in, so only admins see it."
    RELABELLED = "Its image got these labels:"
    LABEL_CONFLICTS = "Its labels disagree with those in the archive, which were kept:"
    CORRECTED = "Its header was corrected, so it replaces the stored file."
    REPEATED_UIDS = "Another picture has the same DICOM UIDs. Both are kept."
    PATIENT_CONFLICTS = "Its patient disagrees with the one in the archive, which was kept."
    SPLIT_CONFLICTS = "Its split disagrees with the one in the archive, which was kept."


class Facts(NamedTuple):
    labels: tuple[Given, ...] = ()
    patient: Patient = Patient()
    split: str = ""
    findings: tuple[Statement, ...] = ()
    notes: str = ""

    @classmethod
    def restored(cls, stored: Any) -> "Facts":
        facts = cls(*stored or ())
        labels = tuple(Given(*label) for label in facts.labels)
        # Entries of 0.1.0 have the key alone.
        stated: Any = facts.patient
        patient = Patient(stated) if isinstance(stated, str) else Patient(*stated)
        # They name the findings that are present, too.
        findings = normalised((f, True) if isinstance(f, str) else f for f in facts.findings)
        return facts._replace(labels=labels, patient=patient, findings=tuple(findings))

    @property
    def classes(self) -> set[str]:
        return {key_of(label.text) for label in self.labels if label.source in VOTING}

    def same_as(self, other: "Facts") -> bool:
        """Apart from spelling and predictions."""
        return self._essence() == other._essence()

    def _essence(self) -> tuple[object, ...]:
        sources = {label.source for label in self.labels if label.source in VOTING}
        return self.classes, sources, self.patient.key, *self[2:]

    def merged(self, brought: "Facts", update: bool) -> tuple["Facts", list[str]]:
        """Fills gaps and notes what disagrees. With ``update``, only the patient stays."""
        facts, notes = self, []
        if brought.labels and brought.classes != self.classes and not self._outranks(brought):
            if update or not self.classes:
                facts = facts._replace(labels=brought.labels)
                notes.append(f"{Note.RELABELLED} {brought._listed()}, for {self._listed()}.")
            else:
                notes.append(f"{Note.LABEL_CONFLICTS} {brought._listed()}, not {self._listed()}.")
        patient = self.patient if self.patient.key else brought.patient
        if brought.patient.key and not patient.agrees_with(brought.patient):
            notes.append(Note.PATIENT_CONFLICTS)
        elif brought.patient.key and patient.local:
            patient = brought.patient
        if brought.split and self.split not in ("", brought.split) and not update:
            notes.append(Note.SPLIT_CONFLICTS)
        first, second = (brought, self) if update else (self, brought)
        facts = facts._replace(
            patient=patient,
            split=first.split or second.split,
            findings=first.findings or second.findings,
            notes=first.notes or second.notes,
        )
        return facts, notes

    def _outranks(self, brought: "Facts") -> bool:
        """A header does not dispute a label that a person gave."""
        by_person = any(
            label.source in (Source.IMPORTED, Source.CONFIRMED) for label in self.labels
        )
        return by_person and brought.labels[0].source == Source.DICOM

    def _listed(self) -> str:
        return " | ".join(label.text for label in self.labels) or "none"


def header_labels(metadata: Mapping[str, str]) -> tuple[Given, ...]:
    """Such as "chest/PA", from BodyPartExamined and ViewPosition."""
    if "body_part" not in metadata:
        return ()
    parts = filter(None, [metadata["body_part"].lower(), metadata.get("view")])
    return (Given("/".join(parts), Source.DICOM),)


def facts_of(images: Iterable[Image]) -> dict[int, Facts]:
    by_id = {image.pk: image for image in images}
    labels, findings = labels_of(by_id), statements_of(by_id)
    return {
        pk: Facts(tuple(labels[pk]), Patient.of(row), row.split, tuple(findings[pk]), row.notes)
        for pk, row in by_id.items()
    }


def change_facts(
    collection: Collection, old: Mapping[int, Facts], new: Mapping[int, Facts], by: User | None
) -> None:
    """Stores what differs, by image id."""
    if labels := {pk: facts.labels for pk, facts in new.items() if facts.labels != old[pk].labels}:
        set_labels(collection, labels, by, "import")
    if findings := {pk: f.findings for pk, f in new.items() if f.findings != old[pk].findings}:
        set_findings(collection, findings, by, "import")
    if others := {pk: facts for pk, facts in new.items() if facts[1:] != old[pk][1:]}:
        with changing(collection) as touched:
            numbers = set()
            for pk, facts in others.items():
                patient = _completed(facts.patient, old[pk].patient)
                Image.objects.filter(pk=pk).update(
                    split=facts.split, notes=facts.notes, **patient.fields(collection)
                )
                numbers |= {patient.number, old[pk].patient.number}
            touched |= link_patients(collection, numbers)
            touched.update(others)


def _completed(patient: Patient, stored: Patient) -> Patient:
    """An entry of 0.1.0 does not say where its patient came from. A local one joins no stranger."""
    if patient.number or not patient.key:
        return patient
    return stored if patient.key == stored.key else Patient(patient.key, patient.key, local=True)
