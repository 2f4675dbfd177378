"""Decides, before any image is read, what each file will be labelled with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from features.codes import CodeTable
from features.imaging import real_id
from retrieval.archive.findings import finding_text
from retrieval.archive.label_files import LabelFile, LabelRow
from retrieval.archive.label_files.table import decode_text
from retrieval.core.disk import DiskDict, DiskList, by_key
from retrieval.ingest.class_folders import folder_labels
from retrieval.ingest.label_matching import Closeness, Matcher, label_files
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import ImportOptions, Refused
from retrieval.ingest.sources.listing import ImportIssue, Listing, list_source
from retrieval.ingest.sources.members import SourceError


class Planned(NamedTuple):
    labels: tuple[str, ...] = ()
    patient: str = ""
    split: str = ""
    #: Its labels are those of its DICOM header.
    from_header: bool = False
    note: str = ""
    #: From the further columns that the admin chose to keep.
    findings: tuple[str, ...] = ()
    notes: str = ""


@dataclass
class ImportPlan:
    files: DiskDict[Planned]
    findings: DiskList[ImportIssue]
    label_files: dict[str, LabelFile] = field(default_factory=dict)
    #: The tables in the source, any of which could be named as the label file.
    tables: list[str] = field(default_factory=list)

    @property
    def has_label_column(self) -> bool:
        """A file of patients or splits alone leaves the labels to folders and headers."""
        return any(file.label_column for file in self.label_files.values())


def make_plan(
    options: ImportOptions, progress: Callable[[int], None] = lambda _: None
) -> ImportPlan:
    """Raises Refused."""
    try:
        listing = list_source(options, progress)
    except SourceError as error:
        raise Refused(str(error)) from error
    if not listing.images and Outcome.FAILED not in {found.outcome for found in listing.findings}:
        raise Refused("There are no images in it.")
    matcher = Matcher(listing.images)
    found = label_files(options, listing.tables, matcher)
    plan = ImportPlan(DiskDict(), listing.findings, found, list(listing.tables))
    if not found and (options.finding_columns or options.note_columns):
        raise Refused("There is no label file whose columns could be kept.")
    if plan.has_label_column:
        plan.files.store((path, Planned()) for path in listing.images)
    else:
        plan.files.store(_from_folders(listing, options.folder_labels))
    _label_from_files(plan, matcher)
    note = "It was not taken for the label file. Name it with --labels if it is."
    plan.findings.extend(
        ImportIssue(path, Outcome.IGNORED, note)
        for path in listing.tables
        if path not in found and Path(options.source, path) != Path(options.labels)
    )
    return plan


def read_code_table(options: ImportOptions) -> str:
    """Its text, or "" if none was given. Raises Refused."""
    if not options.code_table:
        return ""
    try:
        text = decode_text(Path(options.code_table).read_bytes())
        CodeTable.parse(text)
    except OSError as error:
        raise Refused(f"The code table cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise Refused(str(error)) from error
    return text


def _from_folders(listing: Listing, trusted: bool) -> Iterator[tuple[str, Planned]]:
    eligible = DiskList(path for path, (plain, _) in listing.images.pairs() if plain or trusted)
    # The pictures in a DICOM export are previews, and lie in its patients' folders.
    by_patient = 2 * sum(1 for _ in eligible) <= len(listing.images)
    labels = folder_labels(eligible, trusted, by_patient)
    for path, (plain, _) in listing.images.pairs():
        label = (plain or trusted) and labels.get(path.rpartition("/")[0])
        yield path, Planned((label,)) if label else Planned(from_header=not plain)


def _claims(
    plan: ImportPlan, matcher: Matcher, unmatched: DiskDict[str]
) -> Iterator[tuple[str, tuple[Closeness, LabelRow]]]:
    """Each row that fits one file, under that file's path."""
    for name, file in plan.label_files.items():
        for row in file.rows:
            paths, closeness = matcher.match(row.image, name.rpartition("/")[0])
            if len(paths) == 1:
                yield paths[0], (closeness, row)
            elif row.labels:
                unmatched.add(row.image or f"(line {row.line})", _why_not(row, paths))


def _label_from_files(plan: ImportPlan, matcher: Matcher) -> None:
    unmatched = DiskDict[str]()
    for path, claims in groupby(by_key(_claims(plan, matcher, unmatched)), itemgetter(0)):
        claimed = [claim for _, claim in claims]
        # Beside the id "007", an id "7" means another image than 007.png.
        best = min(max(closeness for closeness, _ in claimed), Closeness.OTHER_CASE)
        rows = [row for closeness, row in claimed if closeness >= best]
        plan.files[path] = _joined(plan.files[path], rows)
        for closeness, row in claimed:
            if closeness < best and row.labels:
                unmatched.add(row.image, _why_not(row, []))
    plan.findings.extend(
        ImportIssue(image, Outcome.UNMATCHED, why) for image, why in unmatched.pairs()
    )


def _why_not(row: LabelRow, paths: list[str]) -> str:
    if not paths:
        return f"Line {row.line}: no file has this id."
    return f"Line {row.line}: it fits {len(paths)} files, such as {paths[0]} and {paths[1]}."


def _joined(planned: Planned, rows: list[LabelRow]) -> Planned:
    """Labels add up. Of patients or splits that differ, none is guessed."""
    labels = tuple(dict.fromkeys(label for row in rows for label in row.labels))
    patients = {real_id(row.patient) for row in rows} - {""}
    splits = {row.split for row in rows} - {""}
    differ = len(patients) > 1 or len(splits) > 1
    note = "Its rows give different patients or splits, which were left out." if differ else ""
    patient, split = (values.pop() if len(values) == 1 else "" for values in (patients, splits))
    findings = tuple(sorted({finding_text(text) for row in rows for text in row.findings}))
    notes = "\n".join(dict.fromkeys(text for row in rows for text in row.notes))
    return Planned(
        labels or planned.labels, patient, split, planned.from_header, note, findings, notes
    )
