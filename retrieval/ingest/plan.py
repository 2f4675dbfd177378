"""Decides, before any image is read, what is known about each file."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from django.conf import settings

from features.codes import CodeTable
from features.imaging import UnreadableImage
from retrieval.archive.decoding import decoders
from retrieval.core.batching import chunks
from retrieval.core.disk import DiskDict, DiskList
from retrieval.core.tables import TableError, decode_text
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import ImportOptions, Refused
from retrieval.ingest.sources.listing import ImportIssue, Listing, list_source, members
from retrieval.ingest.sources.members import SourceError, UnreadableMember
from retrieval.ingest.tables import paths
from retrieval.ingest.tables.cases import Case, Cases
from retrieval.ingest.tables.matching import Files
from retrieval.ingest.tables.roles import Question, Role, Sheet
from retrieval.ingest.tables.sheets import Sheets, TableFile

SHOWN_ROWS, SHOWN_CHARACTERS = 5, 80
#: A DICOM file's ids are looked for in this much of it.
HEADER_BYTES = 1 << 17
LEFT_OUT = "It was left out on request."
MASK = "It is a mask or a crop, and is left out."


@dataclass
class ImportPlan:
    files: DiskDict[Case]
    issues: DiskList[ImportIssue]
    #: Whether tables, a pattern or a constant give the labels, and not folders or headers.
    has_labels: bool = False
    masks: int = 0
    #: For the preview: ``tables``, ``other_tables``, ``notices``, ``path_pattern`` and ``sample``.
    shown: dict[str, Any] = field(default_factory=dict)


def make_plan(
    options: ImportOptions, progress: Callable[[int], None] = lambda _: None
) -> ImportPlan:
    """Raises Refused."""
    try:
        listing = list_source(options, progress)
    except SourceError as error:
        raise Refused(str(error)) from error
    plan, sheets = ImportPlan(DiskDict(), listing.issues), Sheets()
    if not listing.images:
        if Outcome.FAILED not in {found.outcome for found in listing.issues}:
            raise Refused("There are no images in it.")
        return plan
    try:
        _fill(plan, sheets, listing, options)
    except (TableError, Refused) as error:
        refusal = Refused(str(error), **(error.choices if isinstance(error, Question) else {}))
        refusal.shown = _shown(plan, sheets, listing)
        raise refusal from error
    plan.shown = _shown(plan, sheets, listing)
    return plan


def _fill(plan: ImportPlan, sheets: Sheets, listing: Listing, options: ImportOptions) -> None:
    is_plain = {path: plain for path, (plain, _) in listing.images.pairs()}
    masks = set() if options.keep_masks else paths.masks_among(list(is_plain))
    images = [path for path in is_plain if path not in masks]
    pictures = [path for path in images if is_plain[path]]
    # The pictures in a DICOM export are previews, and lie in its patients' folders.
    mostly_dicom = 2 * len(pictures) <= len(images)
    pattern = options.path_pattern or ("" if mostly_dicom else paths.suggested_pattern(images))
    plan.shown = {"path_pattern": pattern, "sample": images[len(images) // 2]}

    mapping, files = options.mapping, Files(images, lambda: _header_ids(options, is_plain))
    sheets.read(_table_files(options, listing, sheets), files, mapping, mostly_dicom)
    cases = Cases(sheets.used, mapping, paths.path_sheet(images, pattern) if pattern else None)
    sheets.notices += cases.notices()
    if not options.keep_masks:
        masks |= sheets.masks(files)
    plan.has_labels, plan.masks = cases.give_labels, len(masks)

    trusted, labels = options.folder_labels, {}
    if not plan.has_labels:
        # Beside a table of findings, numbered folders are batches and not grades.
        known_only = any(sheet.having(Role.FINDING) for sheet in sheets.used)
        eligible = images if trusted else pictures
        labels = paths.folder_labels(eligible, trusted, mostly_dicom, known_only)
    # An import from before an upgrade may have stored half its images without these.
    splits = {} if options.asked else paths.folder_splits(images)

    def case(path: str) -> Case:
        folder, plain = path.rpartition("/")[0], is_plain[path]
        label = labels.get(folder, "") if plain or trusted else ""
        return cases.of(path, label, splits.get(folder, ""), has_header=not plain)

    plan.files.store((path, case(path)) for path in images if path not in masks)
    cases.close()
    plan.issues.extend(ImportIssue(path, Outcome.IGNORED, MASK) for path in sorted(masks))
    unmatched = {image: why for sheet in sheets.used for image, why in sheet.unmatched.items()}
    plan.issues.extend(
        ImportIssue(image, Outcome.UNMATCHED, why) for image, why in unmatched.items()
    )
    plan.issues.extend(
        ImportIssue(name, Outcome.IGNORED, why) for name, why in sheets.unused.items()
    )


def _table_files(options: ImportOptions, listing: Listing, sheets: Sheets) -> list[TableFile]:
    """The files that the admin named, and unless one is a table, those among the images too."""
    found: dict[str, TableFile] = {}
    for given in [*options.labels, *options.outlines]:
        path = Path(given)
        name = str(
            path.relative_to(options.source) if path.is_relative_to(options.source) else path
        )
        if name in listing.tables:
            data = listing.tables[name]
        elif path.is_absolute():
            name = path.name if path.name not in {*found, *listing.tables} else given
            try:
                data = path.read_bytes()
            except OSError as error:
                raise Refused(f"{path.name} cannot be read: {error.strerror}.") from error
        else:
            raise Refused(f"There is no label file {given}.")
        found[name] = TableFile(name, data, True, given in options.outlines)
    for name, data in listing.tables.items():
        if name in found:
            continue
        if options.labels or options.folder_labels:
            sheets.unused[name] = "It was not asked for. Name it with --labels to have it read."
        else:
            found[name] = TableFile(name, data)
    for name in list(found):
        spellings = name, name.rpartition("/")[2]
        if any(s == left or fnmatch(s, left) for s in spellings for left in options.ignore_table):
            sheets.unused[found.pop(name).name] = LEFT_OUT
    return list(found.values())


def _header_ids(
    options: ImportOptions, is_plain: dict[str, bool]
) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """One more pass over the source, for tables that name images by what is in their headers."""
    if all(is_plain.values()):
        return
    from features.imaging.dicom import listed_ids  # pydicom is slow to load.

    def heads() -> Iterator[tuple[str, bytes]]:
        with closing(members(options)) as source:
            for member in source:
                if is_plain.get(member.path) is False:
                    with suppress(UnreadableMember):
                        yield member.path, member.read(HEADER_BYTES)

    for some in chunks(heads(), 50):
        names, data = zip(*some, strict=True)
        with suppress(UnreadableImage):
            ids = decoders().call(listed_ids, list(data), max_pixels=settings.IRMA_MAX_PIXELS)
            yield from zip(names, ids, strict=True)


def _shown(plan: ImportPlan, sheets: Sheets, listing: Listing) -> dict[str, Any]:
    used = {sheet.name for sheet in sheets.used}
    others = dict.fromkeys(name for name in [*sheets.unused, *listing.tables] if name not in used)
    return plan.shown | {
        "tables": list(map(_described, sheets.used)),
        "other_tables": [{"name": name, "reason": sheets.unused.get(name, "")} for name in others],
        "notices": sheets.notices,
    }


def _described(sheet: Sheet) -> dict[str, Any]:
    return {
        "name": sheet.name,
        "rows": len(sheet.table.lines),
        "fitting": len(sheet.files),
        "way": sheet.way,
        "split": sheet.split,
        "gives_labels": bool(sheet.having(Role.LABEL)),
        "columns": [
            {
                "number": column.number,
                "heading": column.heading,
                "role": str(column.role),
                "first": [cell[:SHOWN_CHARACTERS] for cell in column.cells[:SHOWN_ROWS]],
            }
            for column in sheet.columns
        ],
    }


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
