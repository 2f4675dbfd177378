"""What each release left on the disk, as its own code wrote it. See ``releases/``."""

import json
import shutil
import tarfile
from pathlib import Path
from unittest.mock import patch

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS

from irma_web.database import prepare
from retrieval.ingest.models import Import
from retrieval.operations.backup import snapshots
from retrieval.operations.backup.restore import complete_restore, restore

#: A release adds its archive and the script that wrote it, and changes no other.
RELEASES = ["0.1.0"]


class Release:
    """An unpacked archive of ``releases/``. Its two ways of upgrading fill the test's own folder.

    ``images`` has the id of each image by its file's name, the deleted ones included.
    """

    def __init__(self, version, folder):
        with tarfile.open(Path(__file__).with_name("releases") / f"{version}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        self.version = version
        self.data, self.sources = folder / "data", folder / "sources"
        self.backup = folder / "backup.zip"
        self.patient_key = (self.data / "patient.key").read_bytes()
        self.facts = json.loads((folder / "facts.json").read_text())
        self.images = self.facts["images"]

    def open_folder(self):
        shutil.copytree(self.data, settings.IRMA_DATA_DIR, dirs_exist_ok=True)
        settings.IRMA_DATA_DIR.chmod(0o700)
        database = settings.IRMA_DATA_DIR / "irma.sqlite3"
        remembered = patch("irma_web.database.migrate", snapshots.migrate)  # See conftest.py.
        with snapshots.opened(database, DEFAULT_DB_ALIAS), remembered:
            prepare()
        snapshots.load(database)  # Other threads know only the tests' database.
        self._move_sources()

    def restore_backup(self):
        restore(self.backup)
        complete_restore(self.data / "deletions.log")
        self._move_sources()

    def _move_sources(self):
        for record in Import.objects.all():
            source = record.chosen["source"].removeprefix(f"/tmp/irma-{self.version}/sources/")
            record.store(chosen=record.chosen | {"source": str(self.sources / source)})
