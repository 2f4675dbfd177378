"""The demo collection: phantoms, imported like any other folder."""

import shutil
from pathlib import Path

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
        record = import_now("phantoms", ImportOptions(str(folder), NAME, synthetic=True))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if failures := record.counts["failures"]:
        raise Refused(f"{failures} phantoms failed. The page {record.get_absolute_url()} says why.")
    Collection.objects.filter(name=NAME).update(description="Synthetic phantoms to try the search")


def _draw(folder: Path) -> None:
    from features.imaging.pictures import png
    from features.phantoms import REGIONS, phantom

    def draw_region(region: str) -> None:
        for seed in range(PER_REGION):
            drawn = phantom(region, seed)
            (folder / drawn.code).mkdir(parents=True, exist_ok=True)
            (folder / drawn.code / f"{region}-{seed:02}.png").write_bytes(png(drawn.pixels))

    uploads_folder().mkdir(mode=0o700, exist_ok=True)
    spread(draw_region, REGIONS)
