import io
import json
from contextlib import suppress

import pytest
from django.core.management import call_command

from tests.ingest.archives import folder_of


@pytest.fixture(autouse=True)
def quick_default(monkeypatch):
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("euclidean",))


@pytest.fixture
def run_import(db, tmp_path_factory):
    """``run_import(files or path, *flags)`` gives the JSON of ``irma import_archive``."""

    def run(source, *flags):
        if isinstance(source, dict):
            source = folder_of(tmp_path_factory.mktemp("source"), source)
        with suppress(SystemExit):
            call_command("import_archive", source, *flags, "--json", stdout=(out := io.StringIO()))
        return json.loads(out.getvalue())

    return run
