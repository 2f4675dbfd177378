"""What an import did: its counts, and the list of what failed or was noted."""

from collections.abc import Iterable

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import StreamingHttpResponse

from retrieval.archive.models import VOTING, Label
from retrieval.core.spreadsheets import csv_response
from retrieval.ingest.facts import Note
from retrieval.ingest.models import Entry, Import, Outcome

#: Each count's name, and its words for people.
WORDS = {
    "imported": "imported",
    "duplicates": "already there",
    "unlabelled": "without a label",
    "unmatched_labels": "labels without an image",
    "failures": "failed",
    "skipped": "skipped",
    "ignored": "other files ignored",
    "held": "held for an admin",
    "relabelled": "relabelled",
    "corrected": "corrected",
    "repeated_uids": "with another picture's UIDs",
    "label_conflicts": "with labels that disagree",
    "patient_conflicts": "with a patient that disagrees",
    "finding_conflicts": "with findings that disagree",
    "fact_conflicts": "with facts that disagree",
    "stray_outlines": "with outlines that do not fit",
    "split_conflicts": "with a split that disagrees",
}
OUTCOMES = {
    "imported": Outcome.IMPORTED,
    "duplicates": Outcome.DUPLICATE,
    "unmatched_labels": Outcome.UNMATCHED,
    "failures": Outcome.FAILED,
    "skipped": Outcome.SKIPPED,
    "ignored": Outcome.IGNORED,
}


def count(record: Import) -> dict[str, int]:
    return count_entries(record.entries.all())


def count_entries(entries: QuerySet[Entry]) -> dict[str, int]:
    outcomes = {name: Count("pk", filter=Q(outcome=kind)) for name, kind in OUTCOMES.items()}
    tests = {note: Q(note__contains=note.value) for note in Note}
    # A later copy of the picture may have brought a label.
    labels = Label.objects.filter(image=OuterRef("image"), source__in=VOTING)
    tests[Note.UNLABELLED] &= Q(~Exists(labels))
    notes = {n.name.lower(): Count("image", filter=q, distinct=True) for n, q in tests.items()}
    return entries.aggregate(**outcomes, **notes)


def in_words(counts: dict[str, int]) -> list[tuple[int, str]]:
    """Without the counts that are zero, except that of the imported images."""
    shown = (name for name in WORDS if name in counts and (counts[name] or name == "imported"))
    return [(counts[name], WORDS[name]) for name in shown]


def noted(record: Import) -> QuerySet[Entry]:
    """Failures first."""
    entries = record.entries.exclude(note="").only("path", "outcome", "note", "image", "record")
    return entries.alias(minor=~Q(outcome=Outcome.FAILED)).order_by("minor", "pk")


def failed(record: Import) -> list[dict[str, str]]:
    return as_failures(noted(record).filter(outcome=Outcome.FAILED).values_list("path", "note"))


def as_failures(reasons: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": path.rpartition("/")[2], "path": path, "reason": why} for path, why in reasons]


def report_response(record: Import) -> StreamingHttpResponse:
    rows = noted(record).values_list("path", "outcome", "note", "image").iterator()
    return csv_response(f"import-{record.pk}.csv", ["file", "outcome", "reason", "image"], rows)
