"""What is known about an image, and what a second copy of it does to that."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from features.imaging.facts import FACTS, NARROWER_VIEWS, facts_in
from retrieval.accounts.models import User
from retrieval.archive.categories import key_of
from retrieval.archive.changes import changing
from retrieval.archive.findings import (
    Statement,
    flipped_statements,
    normalised,
    set_findings,
    set_notes,
    statements_of,
)
from retrieval.archive.identity import Patient, corrected_facts, corrected_patient, link_patients
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import VOTING, Collection, Image, Source


class Note(StrEnum):
    """The sentences of an entry's note. Each is counted under its name."""

    UNLABELLED = "It has no label."
    HELD = "Only admins see it, as text may be burned in, or an admin has held it."
    RELABELLED = "Its image got these labels:"
    LABEL_CONFLICTS = "Its labels disagree with those in the archive, which were kept:"
    CORRECTED = "Its header was corrected, so it replaces the stored file."
    REPEATED_UIDS = "Another picture has the same DICOM UIDs. Both are kept."
    PATIENT_CONFLICTS = "Its patient disagrees with the one in the archive, which was kept."
    FINDING_CONFLICTS = "Its findings disagree with those in the archive, which were kept:"
    FACT_CONFLICTS = "These facts disagree with those in the archive, which were kept:"
    STRAY_OUTLINES = "Its outlines do not fit the picture, and were left out."
    SPLIT_CONFLICTS = "Its split disagrees with the one in the archive, which was kept."


class Facts(NamedTuple):
    labels: tuple[Given, ...] = ()
    patient: Patient = Patient()
    split: str = ""
    findings: tuple[Statement, ...] = ()
    notes: str = ""
    #: View, side, sex, age, date and time as the metadata has them, and the study's hash.
    details: Mapping[str, str] = {}
    #: The findings come from a list, which says that there are no others.
    lists_all: bool = False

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

    def as_corrected(self, image: Image) -> "Facts":
        """With an admin's corrections of the image, so that no import takes them back."""
        details = corrected_facts(self.details, image)
        details.pop("body_part", None)  # It is no detail.
        facts = self._replace(patient=corrected_patient(self.patient, image), details=details)
        if not self.classes.isdisjoint(image.overruled.get("labels", ())):
            facts = facts._replace(labels=tuple(labels_of([image.pk])[image.pk]))
        return facts.flipped() if image.mirrored else facts

    def flipped(self) -> "Facts":
        return self._replace(findings=flipped_statements(self.findings))

    def same_as(self, other: "Facts") -> bool:
        """Apart from spelling, predictions and details."""
        return self._essence() == other._essence()

    def _essence(self) -> tuple[object, ...]:
        sources = {label.source for label in self.labels if label.source in VOTING}
        return self.classes, sources, self.patient.key, self.split, self.findings, self.notes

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
        findings, disputed = self._merged_findings(brought, update)
        if disputed:
            notes.append(f"{Note.FINDING_CONFLICTS} {', '.join(disputed)}.")
        details = with_details(self.details, brought.details)
        if disputed := [key for key, old in self.details.items() if details[key] != old]:
            disputed = [key for key in disputed if not _narrows(details[key], self.details[key])]
        if disputed and not update:
            details |= {key: self.details[key] for key in disputed}
            notes.append(f"{Note.FACT_CONFLICTS} {', '.join(disputed).replace('_', ' ')}.")
        first, second = (brought, self) if update else (self, brought)
        facts = facts._replace(
            patient=patient,
            split=first.split or second.split,
            findings=findings,
            details=details,
            notes=first.notes or second.notes,
        )
        return facts, notes

    def _merged_findings(
        self, brought: "Facts", update: bool
    ) -> tuple[tuple[Statement, ...], list[str]]:
        """And the names that are in dispute. Then, as with labels, all stored ones stay."""
        stored = {old.name: old for old in self.findings}
        new = {each.name: each for each in brought.findings}
        if brought.lists_all:
            denied = (old.name for old in self.findings if old.present and old.source in VOTING)
            new = {name: Statement(name, False) for name in denied} | new
        disputed = []
        for name, statement in new.items():
            old = stored.get(name)
            if old is None or old.source not in VOTING:
                stored[name] = statement
            elif old.present != statement.present:
                stored[name] = statement
                disputed.append(name)
            elif statement.outlines and set(statement.outlines) != set(old.outlines):
                stored[name] = old._replace(outlines=statement.outlines)
                if old.outlines:
                    disputed.append(name)
        if disputed and not update:
            return self.findings, disputed
        return tuple(normalised(stored.values())), []

    def _outranks(self, brought: "Facts") -> bool:
        """A header does not dispute a label that a person gave."""
        by_person = any(
            label.source in (Source.IMPORTED, Source.CONFIRMED) for label in self.labels
        )
        return by_person and brought.labels[0].source == Source.DICOM

    def _listed(self) -> str:
        return " | ".join(label.text for label in self.labels) or "none"


def with_details(stated: Mapping[str, str], listed: Mapping[str, str]) -> dict[str, str]:
    """A table's facts go before others, but its "frontal" says less than a header's "PA"."""
    return {**stated, **{k: v for k, v in listed.items() if not _narrows(stated.get(k, ""), v)}}


def _narrows(view: str, other: str) -> bool:
    return view in NARROWER_VIEWS.get(other, ())


def details_of(image: Image) -> dict[str, str]:
    return facts_in(image.metadata) | ({"study": image.study} if image.study else {})


def detail_fields(metadata: Mapping[str, str], details: Mapping[str, str]) -> dict[str, Any]:
    """The values for the row of an image that has this metadata."""
    others = {key: value for key, value in metadata.items() if key not in FACTS}
    return {"metadata": others | facts_in(details), "study": details.get("study", "")}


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
        pk: Facts(
            tuple(labels[pk]),
            Patient.of(row),
            row.split,
            tuple(findings[pk]),
            row.notes,
            details_of(row),
        )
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
    if notes := {pk: facts.notes for pk, facts in new.items() if facts.notes != old[pk].notes}:
        set_notes(collection, notes, by, "import")
    if others := {pk: facts for pk, facts in new.items() if facts[1:] != old[pk][1:]}:
        with changing(collection) as touched:
            numbers = set()
            metadata = dict(Image.objects.filter(pk__in=others).values_list("pk", "metadata"))
            for pk, facts in others.items():
                patient = _completed(facts.patient, old[pk].patient)
                Image.objects.filter(pk=pk).update(
                    split=facts.split,
                    **patient.fields(collection),
                    **detail_fields(metadata.get(pk, {}), facts.details),
                )
                numbers |= {patient.number, old[pk].patient.number}
            touched |= link_patients(collection, numbers)
            touched.update(others)


def _completed(patient: Patient, stored: Patient) -> Patient:
    """An entry of 0.1.0 does not say where its patient came from. A local one joins no stranger."""
    if patient.number or not patient.key:
        return patient
    return stored if patient.key == stored.key else Patient(patient.key, patient.key, local=True)
