"""The schema of each release, and a data folder as that release would have left it."""

import hashlib

from django.db import DEFAULT_DB_ALIAS
from django.db.migrations.executor import MigrationExecutor

from features.imaging import read_reduced
from features.imaging.pictures import jpeg
from retrieval.operations.snapshots import opened
from tests.archive_fixtures import phantom_file

#: Each app's last migration, by release. A release adds its line and changes no other.
RELEASES = {
    "0.1.0": dict.fromkeys(
        [
            *("accounts", "archive", "evaluation", "ingest", "jobs", "operations"),
            *("optimisation", "pacs", "pipeline", "regions", "review", "search"),
        ],
        "0001_initial",
    ),
}
IMAGES = 6


def build(release, folder):
    """Through the release's own models. One image more was imported last, and deleted."""
    with opened(folder / "irma.sqlite3", DEFAULT_DB_ALIAS) as database:
        executor, targets = MigrationExecutor(database), list(RELEASES[release].items())
        # Spelled out, because one target may depend on a later migration than another names.
        graph = executor.loader.graph
        steps = dict.fromkeys(key for target in targets for key in graph.forwards_plan(target))
        plan = [(graph.nodes[key], False) for key in steps]
        model = executor.migrate(targets, plan).apps.get_model
        model("accounts.User").objects.create(username="admin", role=3)
        collection = model("archive.Collection").objects.create(name="default", revision=IMAGES + 2)
        for seed in range(IMAGES + 1):
            data, code = phantom_file("chest", seed)
            fields = _store(data, folder / "files" if seed < IMAGES else folder / "deleted")
            image = collection.images.create(path=f"{seed}.png", **fields)
            category = collection.categories.get_or_create(key=code, text=code)[0]
            image.labels.create(category=category)
        image.delete()


def _store(data, files):
    picture, checksum = read_reduced(data), hashlib.sha256(data).hexdigest()
    for name, content in (
        (f"originals/{checksum[:2]}/{checksum}", data),
        (f"thumbnails/{picture.digest[:2]}/{picture.digest}.jpg", jpeg(picture.pixels, 256)),
    ):
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        (files / name).write_bytes(content)
    facts = {name: getattr(picture, name) for name in ("digest", "width", "height", "format")}
    return facts | {"checksum": checksum}
