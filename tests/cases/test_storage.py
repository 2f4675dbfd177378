"""The full-text index through deletions and backups, on the database that the tests run on."""

import sqlite3
import time
from contextlib import closing

import pytest
from django.db import connection

from retrieval.archive import jobs
from retrieval.archive.deletion import erase_patients
from retrieval.archive.findings import set_notes
from retrieval.archive.models import Image, NoteStems
from retrieval.archive.words import noted_with
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.operations.backup import snapshots
from tests.archive_fixtures import add_file, phantom_file
from tests.cases.conftest import add_case

pytestmark = pytest.mark.django_db(transaction=True)
# An index shares the start of a word with its neighbour, so their first letters differ.
FIRST, LATER = "quaxolotl", "zyzzogeton"


def stored():
    """The bytes of the index and of its table."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute(
                "SELECT block FROM archive_noteindex_data "
                "UNION ALL SELECT CAST(term AS BLOB) FROM archive_noteindex_idx "
                "UNION ALL SELECT CAST(text AS BLOB) FROM archive_notestems"
            )
        else:
            cursor.execute("CHECKPOINT")
            cursor.execute(
                "SELECT pg_read_binary_file(pg_relation_filepath(name::regclass)) "
                "FROM unnest(ARRAY['archive_noteindex', 'archive_notestems']) name"
            )
        return b"".join(bytes(data) for (data,) in cursor.fetchall())


def finish_erasing():
    for job in Job.objects.filter(handler=jobs.HANDLER):
        assert run_now(job).state == Job.State.DONE


@pytest.mark.parametrize("others", [0, 3])
def test_a_deleted_patients_words_leave_the_storage(empty, others):
    kept = [add_case(empty, f"other {number}", notes="cast") for number in range(others)]
    image = add_file(empty, phantom_file("chest", 0)[0], notes=FIRST, patient="a" * 32)
    set_notes(empty, {image.pk: LATER})
    assert [word.encode() in stored() for word in (FIRST, LATER)] == [True, True]
    set_notes(empty, {image.pk: ""})
    erase_patients([image.patient], None)
    finish_erasing()
    assert [word.encode() in stored() for word in (FIRST, LATER)] == [False, False]
    assert sorted(noted_with(("cast",))) == kept


@pytest.mark.parametrize("statement", ["SELECT pg_current_xact_id()", "SELECT 1"])
def test_words_leave_once_an_older_writer_or_reader_has_ended(empty, statement, monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite keeps no dead rows")
    image = add_file(empty, phantom_file("chest", 0)[0], notes=FIRST, patient="a" * 32)
    with closing(connection.copy()) as other:
        other.cursor().execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {statement}")
        erase_patients([image.patient], None)
        assert FIRST.encode() in stored()
        assert not Image.with_deleted.exists()
        monkeypatch.setattr(jobs, "sleep", lambda seconds: (other.close(), time.sleep(seconds)))
        finish_erasing()
    assert FIRST.encode() not in stored()


def test_a_snapshot_has_a_working_index_and_loads_into_one(empty, tmp_path):
    first = add_case(empty, "a", notes="casts")
    snapshots.take(file := tmp_path / "snapshot")
    with closing(sqlite3.connect(file)) as copy:
        assert copy.execute("SELECT rowid FROM archive_noteindex('cast')").fetchall() == [(first,)]
    set_notes(empty, {first: "plate"})
    snapshots.load(file)
    assert (noted_with(("cast",)).tolist(), noted_with(("plate",)).tolist()) == ([first], [])
    assert NoteStems.objects.get().text == "cast"
