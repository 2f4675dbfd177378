"""The demo collection: phantoms, imported like any other folder."""

import csv
import json
import shutil
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from django.conf import settings
from filelock import FileLock
from PIL import Image, ImageDraw

from features.engine.types import Picture
from features.parallel import spread
from retrieval.accounts import audit
from retrieval.archive.images import delete_collection
from retrieval.archive.models import Collection
from retrieval.ingest.models import Import, Stage, uploads_folder
from retrieval.ingest.options import ImportOptions, Refused

NAME = "demo"
PER_REGION = 30
#: By region and view, the findings that its further cases have in turn.
FINDINGS: dict[tuple[str, int], list[tuple[str, ...]]] = {
    ("chest", 0): [("nodule",), ()],
    ("limbs", 1): [("fracture",), ("plate",), ("fracture", "plate"), ()],
}
#: Each patient has this many chest films.
VISITS = 3
#: Phantoms share a few bodies. Unless each is bent a little, they are duplicates of each other.
BEND = 0.016
#: This patient's markings are the easiest to know again, so one of their films is the misfiled one.
STRIKING = 15
NAMES = sorted({name for turns in FINDINGS.values() for names in turns for name in names})


class DemoCase(NamedTuple):
    region: str
    seed: int
    findings: tuple[str, ...] = ()
    #: Whether the table states its findings. The others are left to be found under Review.
    read: bool = True


def add_demo() -> Collection:
    """Raises Refused if a collection of real images has the name."""
    with FileLock(settings.IRMA_DATA_DIR / "demo.lock", mode=0o600):
        finished = Import.objects.filter(stage=Stage.DONE, collection__synthetic=True)
        if not finished.filter(collection__name=NAME).exists():
            _import()
    return Collection.objects.get(name=NAME)


def remove_demo() -> bool:
    """Whether there was one."""
    collection = Collection.objects.filter(name=NAME, synthetic=True).first()
    if collection:
        audit.record(None, "delete", what=f"collection {collection}")
        delete_collection(collection)
    return collection is not None


def _import() -> None:
    from retrieval.ingest.jobs import import_now  # Slow to load, and seldom needed.

    folder = uploads_folder() / NAME
    try:
        _draw(folder)
        options = ImportOptions(
            str(folder), NAME, finding_columns=NAMES, column=["outline=outlines"], synthetic=True
        )
        record = import_now("phantoms", options)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if failures := record.counts["failures"]:
        raise Refused(f"{failures} phantoms failed. The page {record.get_absolute_url()} says why.")
    Collection.objects.filter(name=NAME).update(description="Synthetic phantoms to try the search")


def _cases(region: str) -> Iterator[DemoCase]:
    """A view with findings has more cases, as a model needs some dozens to prove itself."""
    yield from (DemoCase(region, seed) for seed in range(PER_REGION))
    further = 2 * PER_REGION
    for view in (0, 1):
        if turns := FINDINGS.get((region, view)):
            for number in range(further):
                seed, findings = 2 * (PER_REGION + number) + view, turns[number % len(turns)]
                yield DemoCase(region, seed, findings, read=number < 0.8 * further)


class DemoFilm(NamedTuple):
    """A picture with its row of the table."""

    file: str
    pixels: Picture
    label: str
    patient: str = ""
    date: str = ""


def _follow_ups(patient: int) -> list[DemoFilm]:
    return [_visit(patient, visit) for visit in range(VISITS)]


def _visit(patient: int, visit: int) -> DemoFilm:
    from features.phantoms import phantom

    drawn = phantom("chest", 1000 + 20 * patient + 2 * visit, patient=patient, bend=BEND)
    day = date(2021, 1, 11) + timedelta(days=17 * patient + 200 * visit)
    file = f"patient-{patient + 1:02}-visit-{visit + 1}.png"
    return DemoFilm(file, drawn.pixels, drawn.code, f"D{patient + 1:02}", day.isoformat())


def _errors() -> list[DemoFilm]:
    """One of each kind that the quality list finds."""
    from features.phantoms import phantom

    misfiled, mirrored, original = _visit(STRIKING, VISITS), _visit(2, VISITS), _visit(3, 0)
    skull = phantom("skull", 900, bend=BEND)
    copy = Image.fromarray(original.pixels).crop((10, 6, 360, 366)).resize((280, 288))
    return [
        misfiled._replace(file="error-wrong-patient.png", patient=_visit(0, 0).patient),
        mirrored._replace(file="error-mirrored.png", pixels=np.fliplr(mirrored.pixels)),
        DemoFilm("error-wrong-view.png", phantom("chest", 901, bend=BEND).pixels, original.label),
        DemoFilm("error-wrong-body-part.png", skull.pixels, phantom("spine", 0).code),
        original._replace(file="error-duplicate.png", pixels=np.asarray(copy)),
        DemoFilm("error-not-a-radiograph.png", _scanned_form(), ""),
    ]


def _scanned_form() -> Picture:
    page = Image.new("L", (272, 384), 245)
    pen = ImageDraw.Draw(page)
    pen.text((20, 16), "REQUEST FOR IMAGING", 20, font_size=20)
    for line, heading in enumerate(["Ward", "Examination", "Question", "History", "Signature"]):
        pen.text((20, 60 + 62 * line), heading, 20, font_size=13)
        pen.rectangle((20, 78 + 62 * line, 252, 112 + 62 * line), outline=60)
    return np.asarray(page)


def _draw(folder: Path) -> None:
    """Writes the pictures, and a table of their labels, patients, findings and outlines."""
    from features.imaging.pictures import png
    from features.phantoms import REGIONS, phantom

    def draw(case: DemoCase) -> dict[str, object]:
        drawn = phantom(case.region, case.seed, findings=case.findings, bend=BEND)
        file = f"{case.region}-{case.seed:03}.png"
        (folder / file).write_bytes(png(drawn.pixels))
        row: dict[str, object] = {"file": file, "label": drawn.code}
        if case.read:
            for names in FINDINGS.get((case.region, case.seed % 2), ()):
                row |= {name: int(name in case.findings) for name in names}
            points = {name: [[(x, y) for y, x in own]] for name, own in drawn.outlines.items()}
            row["outlines"] = json.dumps(points) if points else ""
        return row

    uploads_folder().mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    regions = spread(lambda region: [draw(case) for case in _cases(region)], REGIONS)
    patients = spread(_follow_ups, range(2 * PER_REGION // VISITS))
    films = [film for own in patients for film in own]
    films += _errors() if len(patients) > STRIKING else []
    for film in films:
        (folder / film.file).write_bytes(png(film.pixels))
    with (folder / "labels.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, ["file", "label", "patient", "date", *NAMES, "outlines"])
        writer.writeheader()
        writer.writerows(row for rows in regions for row in rows)
        writer.writerows({k: v for k, v in f._asdict().items() if k != "pixels"} for f in films)
