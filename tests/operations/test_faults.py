"""Real processes and services are killed, starved and damaged, and nothing is lost."""

import json
import os
import random
import subprocess
import time

import pytest

from tests.ingest.archives import folder_of, png
from tests.operations.sites import Site
from tests.server import wait_until
from tests.services import Postgres, Redis, program

pytestmark = pytest.mark.faults

COUNT = 1200
DONE = "done", ""
RUN = """
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import find
from retrieval.pipeline.jobs import submit_run
print(submit_run(Collection.objects.get(), find("tamura")).pk)
"""
# The decoders die on a marked file as a native library would, whatever its version.
CRASHING = """
import os, signal, sys

class Hook:
    def find_spec(self, name, *place):
        if name == "features.imaging.worker" and sys.argv[0] == "-c":
            from PIL import Image
            opened = Image.open
            def crash_or_open(file, *arguments, **options):
                if file.getvalue().endswith(b"CRASH"):
                    os.kill(os.getpid(), signal.SIGSEGV)
                return opened(file, *arguments, **options)
            Image.open = crash_or_open

sys.meta_path.insert(0, Hook())
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The folders `few` and `rest`, each with its class folders."""
    names = (f"{'few' if n < 40 else 'rest'}/{'chest' if n % 2 else 'hand'}" for n in range(COUNT))
    files = {f"{name}/{n}.png": png(n) for n, name in enumerate(names)}
    return folder_of(tmp_path_factory.mktemp("source"), files)


@pytest.fixture
def site(tmp_path, source):
    with Site(tmp_path / "data", IRMA_IMPORT_ROOTS=str(source)).migrated() as site:
        yield site


@pytest.fixture
def services(site):
    if not (program("postgres") and program("redis-server")):
        pytest.skip("PostgreSQL and Redis are not installed")
    with Postgres() as database, Redis() as broker:
        site.environment.update(DATABASE_URL=database.new_database(), REDIS_URL=broker.url())
        yield database, broker
        site.__exit__()


def reach(site, table, count):
    wait_until(lambda: site.count(table) >= count, seconds=240)


def test_worker_and_server_are_killed_during_an_import_and_a_run(site, source):
    chance, acknowledged = random.Random(8), set()
    site.set_up().result("import_archive", source / "few")
    site.start()

    def kill_midway(job, table, first, total):
        for half, kill in enumerate((site.kill_worker, site.kill_server)):
            reach(site, table, first + total * chance.uniform(0.05, 0.3) + half * total / 3)
            time.sleep(chance.uniform(0, 0.02))
            acknowledged.update(site.images())
            assert site.rows(f"SELECT state FROM jobs_job WHERE id = {job}") == [("running",)]
            kill()
        assert site.finished(job) == DONE

    kill_midway(site.begin_import(source / "rest"), "archive_image", 40, COUNT - 40)
    tamura = (
        "pipeline_feature WHERE context_id IN "
        "(SELECT id FROM pipeline_context WHERE method = 'tamura')"
    )
    kill_midway(int(site.shell(RUN)), tamura, 0, COUNT)
    assert site.count(tamura) == COUNT
    assert len(site.neighbours()) == 10
    site.assert_whole(COUNT, acknowledged)


def test_redis_and_postgresql_restart_during_an_import(site, source, services):
    database, broker = services
    site.set_up().result("import_archive", source / "few")
    site.start()
    broker.crash()
    job = site.begin_import(source / "rest")
    assert len(site.neighbours()) == 10
    assert site.ask("/readyz")[0] == 200
    assert "Queries go on" in site.ask("/api/v1/status/")[1]
    broker.start()
    reach(site, "archive_image", 100)
    broker.crash()
    broker.start()

    reach(site, "archive_image", 300)
    acknowledged = site.images()
    database.crash()
    assert len(acknowledged) < COUNT
    assert site.query()[0] == 503
    database.start()
    assert site.finished(job) == DONE
    assert len(site.neighbours()) == 10
    site.assert_whole(COUNT, acknowledged)


@pytest.mark.parametrize("on_postgresql", [False, True])
def test_same_archive_is_imported_twice_while_it_is_verified(site, source, request, on_postgresql):
    if on_postgresql:
        request.getfixturevalue("services")
    site.set_up()
    command = "import_archive", source / "rest", "--json"
    with site.spawn(*command) as first, site.spawn(*command) as second:
        reach(site, "archive_image", 1)
        assert site.result("verify_archive")["findings"] == []
        results = [json.loads(process.stdout.read()) for process in (first, second)]
    assert [result["imported"] + result["duplicates"] for result in results] == [COUNT - 40] * 2
    site.assert_whole(sum(result["imported"] for result in results))


def test_backup_of_a_running_server_goes_to_postgresql_and_back(source, site, services, tmp_path):
    with Site(tmp_path / "first").migrated() as first:
        first.set_up().result("import_archive", source / "few")
        last = max(first.images())[0]
        first.result("delete_images", last)
        first.start()
        first.result("backup", tmp_path / "1.zip")
        site.result("restore", tmp_path / "1.zip", "--no-later-log")
        site.result("backup", tmp_path / "2.zip")
        (again := Site(tmp_path / "again")).result("restore", tmp_path / "2.zip", "--no-later-log")
        expected = first.neighbours()
        assert "is in use" in first.irma("restore", tmp_path / "2.zip", "--no-later-log").stderr
    (query := tmp_path / "query.png").write_bytes(png(10**6))
    for restored in site, again:
        assert restored.result("query", query)["neighbours"] == expected
        assert restored.rows("SELECT id FROM search_query") == [(1,)]
    assert again.rows("SELECT seq FROM sqlite_sequence WHERE name = 'archive_image'") == [(last,)]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", disk]):
        pytest.skip("mounting a file system is not allowed")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_import_stops_at_a_full_disk_and_goes_on_when_there_is_room(small_disk, source, tmp_path):
    site = Site(small_disk / "data").migrated().set_up()
    site.result("import_archive", source / "few")
    free = os.statvfs(small_disk)
    (ballast := small_disk / "ballast").write_bytes(bytes(free.f_bavail * free.f_frsize - 2**22))

    result = site.irma("import_archive", source / "rest")
    assert (result.returncode, "Traceback" in result.stderr.splitlines()[-1]) == (1, False)
    assert "The disk is full" in result.stderr
    assert "could not be written" in site.irma("backup", small_disk / "backup.zip").stderr
    ballast.unlink()
    acknowledged = site.images()
    assert 40 < len(acknowledged) < COUNT
    assert site.result("import_archive", source / "rest")["imported"] == COUNT - 40
    site.assert_whole(COUNT, acknowledged)


def test_server_outlives_a_cut_index_and_a_crashing_decoder(site, source, tmp_path):
    folder_of(tmp_path / "hook", {"sitecustomize.py": CRASHING})
    site.environment.update(PYTHONPATH=str(tmp_path / "hook"), IRMA_IMPORT_ROOTS=str(tmp_path))
    site.set_up().result("import_archive", source / "few")
    site.start()
    before = site.neighbours()
    for pattern, size in ("*.rows", 100), ("*.keys", 8), ("*.rows", 0):
        for file in site.folder.glob(f"index/{pattern}"):
            os.truncate(file, size)
        assert site.neighbours() == before

    fatal = png(5000) + b"CRASH"
    assert site.query(fatal) == (400, '{"image":["The decoder crashed on this file."]}')
    files = {"hand/a.png": png(5001), "hand/b.png": fatal, "chest/c.png": png(5002)}
    assert site.finished(site.begin_import(folder_of(tmp_path / "in", files))) == DONE
    assert site.rows("SELECT path FROM ingest_entry WHERE outcome = 'failed'") == [("hand/b.png",)]
    assert len(site.neighbours()) == 10
    site.assert_whole(42)
