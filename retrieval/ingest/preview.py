"""What an import would do, as far as that is known before any image is read."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from retrieval.archive.categories import key_of, tidy
from retrieval.ingest.destination import check_destination
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import ImportOptions, Refused
from retrieval.ingest.plan import ImportPlan, make_plan, read_code_table

EXAMPLES = 8
MOST_CATEGORIES = 200
FIRST_COLUMNS = {"id": "image", "label": "label"}


def preview(options: ImportOptions) -> dict[str, Any]:
    """The plan's summary, or else the ``problem`` with the ``choices`` that would settle it.

    Unlike the summary, it has the tables' first rows. They may hold names, and go when it starts.
    """
    try:
        plan = checked_plan(options)
    except Refused as error:
        return refusal(error) | error.shown
    return summary(plan) | plan.shown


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
    #: How many images have each combination of findings, and each value of a fact.
    findings: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = field(default_factory=Counter)
    outlined: Counter[str] = field(default_factory=Counter)
    facts: Counter[tuple[str, str]] = field(default_factory=Counter)
    noted: int = 0


def _tally(plan: ImportPlan) -> _Tally:
    tally, patients = _Tally(), set()
    for path, file in plan.files.pairs():
        tally.images += 1
        tally.from_header += file.from_header
        patients.add(file.patient)
        tally.findings[file.present, file.absent] += 1
        if file.outlines:
            tally.outlined.update({name for name, _ in file.outlines})
        for fact in (*file.facts, ("split", file.split), ("study", file.study and "known")):
            tally.facts[fact] += 1
        tally.noted += bool(file.notes)
        for label in file.labels:
            tally.spellings[label] += 1
        if not (file.labels or file.from_header):
            tally.unlabelled += 1
            if tally.unlabelled <= EXAMPLES:
                tally.first_unlabelled.append(path)
    tally.patients = len(patients - {""})
    return tally


def summary(plan: ImportPlan) -> dict[str, Any]:
    tally = _tally(plan)
    labelled = tally.images - tally.from_header - tally.unlabelled
    source = "folders" if labelled else "DICOM headers" if tally.from_header else "none"
    outcomes = Counter(issue.outcome for issue in plan.issues)
    categories = _categories(tally.spellings)
    tables = [
        table | {"columns": [column | {"first": []} for column in table["columns"]]}
        for table in plan.shown.get("tables", [])
    ]
    return {
        "label_source": "label file" if plan.has_labels else source,
        "label_files": [table["name"] for table in tables if table["gives_labels"]],
        **{f"{name}_column": _first(tables, role) for name, role in FIRST_COLUMNS.items()},
        "tables": tables,
        "path_pattern": plan.shown.get("path_pattern", ""),
        "notices": plan.shown.get("notices", []),
        "choices": {},
        "images": tally.images,
        "labelled": labelled,
        "from_header": tally.from_header,
        "unlabelled": tally.unlabelled,
        "unmatched_labels": outcomes[Outcome.UNMATCHED],
        "unreadable": outcomes[Outcome.FAILED],
        "patients": tally.patients,
        "masks": plan.masks,
        "notes": tally.noted,
        "findings": _findings(tally),
        "facts": _facts(tally.facts),
        "category_count": len(categories),
        "categories": [{"category": text, "images": n} for text, n in categories[:MOST_CATEGORIES]],
        "examples": {
            "unlabelled": [{"name": path, "reason": ""} for path in tally.first_unlabelled],
            "unmatched_labels": _examples(plan, Outcome.UNMATCHED),
            "unreadable": _examples(plan, Outcome.FAILED) if outcomes[Outcome.FAILED] else [],
        },
    }


def _first(tables: list[dict[str, Any]], role: str) -> str:
    columns = (column for table in tables for column in table["columns"] if column["role"] == role)
    return next((f"{c['number']} ({c['heading'] or 'no heading'})" for c in columns), "")


def _findings(tally: _Tally) -> list[dict[str, Any]]:
    present, absent = Counter[str](), Counter[str]()
    for (found, denied), images in tally.findings.items():
        present.update(dict.fromkeys(found, images))
        absent.update(dict.fromkeys(denied, images))
    names = sorted(present.keys() | absent.keys(), key=lambda name: (-present[name], name))
    return [
        {
            "finding": name,
            "present": present[name],
            "absent": absent[name],
            "unknown": tally.images - present[name] - absent[name],
            "outlined": tally.outlined[name],
        }
        for name in names[:MOST_CATEGORIES]
    ]


def _facts(counts: Counter[tuple[str, str]]) -> list[dict[str, Any]]:
    """How many images have each fact. Its values are listed if they say nothing of a person."""
    values: dict[str, Counter[str]] = {}
    for (fact, value), images in sorted(counts.items()):
        if value:
            values.setdefault(fact, Counter())[value] = images
    return [
        {
            "fact": fact.replace("_", " "),
            "images": found.total(),
            "counts": {} if fact.startswith("study") else dict(found),
        }
        for fact, found in values.items()
    ]


def _categories(spellings: Counter[str]) -> list[tuple[str, int]]:
    texts: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for label, count in spellings.items():
        counts[texts.setdefault(key_of(label), tidy(label))] += count
    return counts.most_common()


def _examples(plan: ImportPlan, outcome: Outcome) -> list[dict[str, str]]:
    found = (issue for issue in plan.issues if issue.outcome == outcome)
    return [{"name": path, "reason": note} for path, _, note in islice(found, EXAMPLES)]
