"""What an import would do, as far as that is known before any image is read."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from retrieval.archive.categories import key_of, tidy
from retrieval.core.disk import DiskDict
from retrieval.ingest.destination import check_destination
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import OFFERED, ColumnOption, ColumnsOption, ImportOptions, Refused
from retrieval.ingest.plan import ImportPlan, make_plan, read_code_table

EXAMPLES = 8
MOST_CATEGORIES = 200


def preview(options: ImportOptions) -> dict[str, Any]:
    """The plan's summary, or else the ``problem`` with the ``choices`` that would settle it."""
    try:
        return summary(checked_plan(options))
    except Refused as error:
        return refusal(error)


def checked_plan(options: ImportOptions) -> ImportPlan:
    """Raises Refused for whatever would keep the import from starting."""
    check_destination(options)
    read_code_table(options)
    return make_plan(options)


def refusal(error: Refused) -> dict[str, Any]:
    return {"problem": str(error), "choices": error.choices}


@dataclass
class _Tally:
    images: int = 0
    from_header: int = 0
    unlabelled: int = 0
    patients: int = 0
    first_unlabelled: list[str] = field(default_factory=list)
    spellings: Counter[str] = field(default_factory=Counter)


def _tally(plan: ImportPlan) -> _Tally:
    tally, patients = _Tally(), DiskDict[None]()
    for path, file in plan.files.pairs():
        tally.images += 1
        tally.from_header += file.from_header
        tally.patients += bool(file.patient) and patients.add(file.patient, None)
        tally.spellings.update(file.labels)
        if not (file.labels or file.from_header):
            tally.unlabelled += 1
            if tally.unlabelled <= EXAMPLES:
                tally.first_unlabelled.append(path)
    return tally


def summary(plan: ImportPlan) -> dict[str, Any]:
    tally = _tally(plan)
    labelled = tally.images - tally.from_header - tally.unlabelled
    source = "folders" if labelled else "DICOM headers" if tally.from_header else "none"
    outcomes = Counter(finding.outcome for finding in plan.findings)
    categories = _categories(tally.spellings)
    return {
        "label_source": "label file" if plan.has_label_column else source,
        "label_files": [name for name in plan.label_files if name],
        **_columns(plan),
        "images": tally.images,
        "labelled": labelled,
        "from_header": tally.from_header,
        "unlabelled": tally.unlabelled,
        "unmatched_labels": outcomes[Outcome.UNMATCHED],
        "unreadable": outcomes[Outcome.FAILED],
        "patients": tally.patients,
        "category_count": len(categories),
        "categories": [{"category": text, "images": n} for text, n in categories[:MOST_CATEGORIES]],
        "examples": {
            "unlabelled": [{"name": path, "reason": ""} for path in tally.first_unlabelled],
            "unmatched_labels": _examples(plan, Outcome.UNMATCHED),
            "unreadable": _examples(plan, Outcome.FAILED),
        },
    }


def _columns(plan: ImportPlan) -> dict[str, Any]:
    choices = {"label_file": [(path, path) for path in plan.tables]} if plan.tables else {}
    if not (file := next(iter(plan.label_files.values()), None)):
        return {"id_column": "", "label_column": "", "choices": choices}
    columns = [(str(column.number), str(column)) for column in file.columns]
    # Everyone reads findings and notes, so patients' ids are not offered for them.
    taken = file.id_column, file.label_column, file.patient_column
    used = {str(column.number) for column in taken if column}
    further = [column for column in columns if column[0] not in used]
    for name, option in OFFERED.items():
        if isinstance(option, ColumnOption):
            choices[name] = columns
        elif isinstance(option, ColumnsOption) and further:
            choices[name] = further
    return {
        "id_column": str(file.id_column),
        "label_column": str(file.label_column or ""),
        "choices": choices,
    }


def _categories(spellings: Counter[str]) -> list[tuple[str, int]]:
    texts: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for label, count in spellings.items():
        counts[texts.setdefault(key_of(label), tidy(label))] += count
    return counts.most_common()


def _examples(plan: ImportPlan, outcome: Outcome) -> list[dict[str, str]]:
    found = (finding for finding in plan.findings if finding.outcome == outcome)
    return [{"name": path, "reason": note} for path, _, note in islice(found, EXAMPLES)]
