"""A cohort's rows, with new names, shifted dates and perhaps a split, and its outlines as COCO."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from retrieval.archive.models import Image

#: A patient's dates move back by a number of days from this range.
SHIFT_DAYS = range(366, 3653)
#: Without vowels and digits, a pseudonym spells no word, and no spreadsheet takes it for a number.
LETTERS = "bcdfghjkmnpqrstvwxz"
DAY = 24 * 60 * 60

_random = random.SystemRandom()


@dataclass
class ManifestRow:
    image: Image
    #: As ``review.export.rows_of`` gives them.
    cells: dict[str, str]


def deidentified(
    entries: Sequence[ManifestRow], notes: bool, percents: Mapping[str, int]
) -> list[ManifestRow]:
    """Rewrites the cells, and returns the entries in an order that tells nothing of the archive's.

    ``percents`` gives the share of each split. If it is empty, the archive's splits stay.
    """
    patients = _by_patient(entries)
    for own in patients:
        patient = _pseudonym("p") if any(entry.image.patient for entry in own) else ""
        studies = defaultdict[str, str](lambda: _pseudonym("s"))
        for entry in own:
            entry.cells |= {
                "file": f"images/{_pseudonym('i')}.png",
                "patient": patient,
                "study": entry.image.study and studies[entry.image.study],
                "notes": entry.cells["notes"] if notes else "",
            }
        _shift_dates([entry.cells for entry in own])
        _shift_times([entry.cells for entry in own])
    if percents:
        _split(patients, percents)
    order = "patient", "study_date", "study_time", "file"
    return sorted(entries, key=lambda entry: [entry.cells[heading] for heading in order])


def _pseudonym(prefix: str) -> str:
    return f"{prefix}-{''.join(_random.choices(LETTERS, k=16))}"


def _by_patient(entries: Sequence[ManifestRow]) -> list[list[ManifestRow]]:
    """An image without a patient goes with its study, or else with the copies of its picture."""
    images = [entry.image for entry in entries]
    owners = {
        key: image.patient
        for image in images
        for key in (image.study, image.original_digest)
        if key and image.patient
    }
    groups = defaultdict(list)
    for entry, image in zip(entries, images, strict=True):
        nearest = image.study or image.original_digest
        groups[image.patient or owners.get(nearest, nearest)].append(entry)
    return list(groups.values())


def _shift_dates(rows: Sequence[dict[str, str]]) -> None:
    """A date that cannot be shifted is left out."""
    shift = timedelta(_random.choice(SHIFT_DAYS))
    for row in rows:
        real, row["study_date"] = row["study_date"], ""
        with suppress(ValueError, OverflowError):
            row["study_date"] = str(date.fromisoformat(real) - shift)


def _shift_times(rows: Sequence[dict[str, str]]) -> None:
    """The second of an exposure would find it in a PACS.

    No time crosses midnight, so the intervals stay the same in days as well as in seconds.
    """
    timed = []
    for row in rows:
        real, row["study_time"] = row["study_time"], ""
        with suppress(ValueError):
            clock = time.fromisoformat(real)
            timed.append((row, 3600 * clock.hour + 60 * clock.minute + clock.second))
    if timed:
        seconds = [second for _, second in timed]
        shift = _random.randrange(-min(seconds), DAY - max(seconds))
        for row, second in timed:
            row["study_time"] = str((datetime.min + timedelta(seconds=second + shift)).time())


def _split(patients: list[list[ManifestRow]], percents: Mapping[str, int]) -> None:
    """Gives each patient to the split that is furthest below its share of the images.

    Patients with the same labels and findings are dealt in a row, so each split gets its part.
    """

    def kind(own: list[ManifestRow]) -> list[tuple[str, str]]:
        return sorted({(entry.cells["labels"], entry.cells["findings"]) for entry in own})

    counts = Counter[str]()
    for own in sorted(_random.sample(patients, len(patients)), key=kind):
        total = counts.total() + len(own)
        split = max(percents, key=lambda name: percents[name] * total - 100 * counts[name])
        counts[split] += len(own)
        for entry in own:
            entry.cells["split"] = split


def coco(entries: Iterable[ManifestRow]) -> dict[str, Any]:
    """Lists only the images that have outlines: a reader of COCO takes any other for normal."""
    outlined = [(e, json.loads(e.cells["outlines"])) for e in entries if e.cells["outlines"]]
    names = sorted({name for _, outlines in outlined for name in outlines})
    categories = {name: number for number, name in enumerate(names, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (entry, outlines) in enumerate(outlined, 1):
        width, height = entry.image.width, entry.image.height
        file = entry.cells["file"]
        images.append({"id": number, "file_name": file, "width": width, "height": height})
        for name, polygons in outlines.items():
            for polygon in polygons:
                points = [(round(x * width, 6), round(y * height, 6)) for x, y in polygon]
                ids = {"id": len(annotations) + 1, "image_id": number}
                annotations.append(ids | {"category_id": categories[name]} | _shape(points))
    return {
        "info": {"description": "Outlines of findings"},
        "images": images,
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
        "annotations": annotations,
    }


def _shape(points: list[tuple[float, float]]) -> dict[str, Any]:
    xs, ys = zip(*points, strict=True)
    edges = zip(points, points[1:] + points[:1], strict=True)
    area = abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in edges)) / 2
    return {
        "segmentation": [[value for point in points for value in point]],
        "bbox": [min(xs), min(ys), round(max(xs) - min(xs), 6), round(max(ys) - min(ys), 6)],
        "area": round(area, 2),
        "iscrowd": 0,
    }
