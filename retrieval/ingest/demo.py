"""The demo collection: phantoms, imported like any other folder."""

import csv
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from filelock import FileLock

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
NAMES = sorted({name for turns in FINDINGS.values() for names in turns for name in names})


class Case(NamedTuple):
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


def _cases(region: str) -> Iterator[Case]:
    """A view with findings has more cases, as a model needs some dozens to prove itself."""
    yield from (Case(region, seed) for seed in range(PER_REGION))
    further = 2 * PER_REGION
    for view in (0, 1):
        if turns := FINDINGS.get((region, view)):
            for number in range(further):
                seed, findings = 2 * (PER_REGION + number) + view, turns[number % len(turns)]
                yield Case(region, seed, findings, read=number < 0.8 * further)


def _draw(folder: Path) -> None:
    """Writes the pictures, and a table of their labels, findings and outlines."""
    from features.imaging.pictures import png
    from features.phantoms import REGIONS, phantom

    def draw(case: Case) -> dict[str, object]:
        drawn = phantom(case.region, case.seed, findings=case.findings)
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
    with (folder / "labels.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, ["file", "label", *NAMES, "outlines"])
        writer.writeheader()
        writer.writerows(row for rows in regions for row in rows)
