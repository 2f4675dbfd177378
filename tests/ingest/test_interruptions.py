"""Imports that are cancelled, killed, or run twice at once."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from django.core.management import CommandError

from retrieval.archive.images import delete_images
from retrieval.archive.models import Image
from retrieval.ingest import jobs
from retrieval.jobs import runner
from tests.ingest.archives import folder_of, png, stored
from tests.server import Server, wait_until

COUNT = 600
QUICK_COLLECTION = (
    "from retrieval.archive.models import Collection;"
    "Collection.objects.create(name='default', default_experiment='euclidean')"
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    files = {f"{'chest' if n % 2 else 'hand'}/{n}.png": png(n) for n in range(COUNT)}
    return folder_of(tmp_path_factory.mktemp("source"), files)


@pytest.fixture(scope="module")
def empty_data(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("empty") / "data").migrated()
    assert server.irma("shell", "-c", QUICK_COLLECTION).returncode == 0
    return server.folder


@pytest.fixture
def installation(empty_data, tmp_path):
    with Server(shutil.copytree(empty_data, tmp_path / "data")) as server:
        yield server


def begin(server, source):
    command = [sys.executable, "-m", "irma_web", "import_archive", source, "--json"]
    return subprocess.Popen(command, env=server.environment, stdout=subprocess.PIPE)


def value(server, query):
    with closing(sqlite3.connect(server.folder / "irma.sqlite3")) as database:
        return (database.execute(query).fetchone() or [None])[0]


def rows(server, table):
    return value(server, f"SELECT count(*) FROM {table}")


def kill_midway(server, source):
    with begin(server, source) as process:
        wait_until(lambda: rows(server, "archive_image"), seconds=300)
        process.kill()
    assert 0 < rows(server, "archive_image") < COUNT


def assert_every_image_once(server):
    assert rows(server, "archive_image") == rows(server, "archive_label") == COUNT
    assert len(list(server.folder.glob("files/originals/*/[!.]*"))) == COUNT


@pytest.mark.faults
def test_the_same_command_finishes_a_killed_import(installation, source):
    kill_midway(installation, source)
    result = json.loads(installation.irma("import_archive", source, "--json").stdout)
    assert (result["id"], result["imported"], result["duplicates"]) == (1, COUNT, 0)
    assert_every_image_once(installation)


@pytest.mark.faults
def test_the_server_finishes_a_killed_import(installation, source):
    kill_midway(installation, source)
    installation.start()
    query = "SELECT counts FROM ingest_import WHERE stage = 'done'"
    counts = json.loads(wait_until(lambda: value(installation, query)))
    assert (counts["imported"], counts["duplicates"]) == (COUNT, 0)
    assert_every_image_once(installation)


def test_two_imports_at_once_share_the_images(installation, source):
    with begin(installation, source) as first, begin(installation, source) as second:
        results = [json.loads(process.stdout.read()) for process in (first, second)]
    assert [result["imported"] + result["duplicates"] for result in results] == [COUNT, COUNT]
    assert sum(result["imported"] for result in results) == COUNT
    assert_every_image_once(installation)


@pytest.fixture
def before_writing(monkeypatch):
    def arrange(action):
        write_batch = jobs.write_batch

        def write(record, *arguments):
            action(record)
            write_batch(record, *arguments)

        monkeypatch.setattr(jobs, "write_batch", write)

    return arrange


def test_a_cancelled_import_keeps_its_work_and_resumes(
    run_import, before_writing, tmp_path, data_folder
):
    source = folder_of(tmp_path, {f"{n}.png": png(n) for n in range(70)})
    before_writing(lambda record: Image.objects.exists() or runner.cancel(record.job))
    with pytest.raises(CommandError, match="cancelled"):
        run_import(source)
    assert 0 < Image.objects.count() == len(list(data_folder.glob("files/originals/*/*"))) < 70
    result = run_import(source)
    assert (result["imported"], result["duplicates"], len(stored())) == (70, 0, 70)


def test_a_copy_that_is_deleted_meanwhile_is_imported_again(run_import, before_writing):
    run_import({"a.png": png(1)})
    before_writing(lambda record: delete_images(record.collection, [Image.objects.get().pk]))
    assert (run_import({"b.png": png(1)})["imported"], list(stored())) == (1, ["b.png"])
