"""The full-text index through deletions and backups, on the database that the tests run on."""

import sqlite3
import time
from contextlib import closing

import pytest
from django.core.management import call_command
from django.db import connection

from retrieval.archive import jobs
from retrieval.archive.deletion import erase_patients
from retrieval.archive.findings import set_notes
from retrieval.archive.models import Image, NoteStems
from retrieval.archive.words import noted_with
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.operations.backup import snapshots
from retrieval.operations.status import status
from tests.archive_fixtures import add_file, phantom_file
from tests.cases.conftest import add_case
from tests.jobs.resting import check_rest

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


@pytest.fixture
def other():
    """Another connection, inside a transaction."""
    if connection.vendor != "postgresql":
        pytest.skip("SQLite keeps no dead rows")
    with closing(connection.copy()) as copy:
        copy.cursor().execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        yield copy


def erase_noted_patient(collection, word=FIRST):
    image = add_file(collection, phantom_file("chest", len(word))[0], notes=word, patient="a" * 32)
    erase_patients([image.patient], None)


@pytest.mark.parametrize("read", ["pg_current_xact_id()", "1", "* FROM archive_notestems"])
def test_words_leave_once_an_older_transaction_has_ended(empty, other, read, monkeypatch):
    other.cursor().execute(f"SELECT {read}")
    erase_noted_patient(empty)
    assert FIRST.encode() in stored()
    assert not Image.with_deleted.exists()
    monkeypatch.setattr(jobs, "sleep", lambda seconds: (other.close(), time.sleep(0.1)))
    finish_erasing()
    assert FIRST.encode() not in stored()


def test_a_waiting_job_gives_way_to_that_of_a_later_deletion(empty, other, monkeypatch):
    other.cursor().execute("SELECT 1")
    erase_noted_patient(empty)
    monkeypatch.setattr(jobs, "sleep", lambda seconds: erase_noted_patient(empty, LATER))
    assert run_now(first := jobs.unfinished_erasing()).state == Job.State.DONE
    assert jobs.unfinished_erasing().pk > first.pk


def test_a_cancelled_job_is_followed_by_another(empty, monkeypatch, capsys):
    monkeypatch.setattr(jobs, "rewrite_index", lambda moment: False)
    call_command("delete_images", add_case(empty, "a", notes=FIRST))
    assert f"has run job {jobs.unfinished_erasing().pk}." in capsys.readouterr().err
    assert f"deleted notes wait for job {jobs.unfinished_erasing().pk} " in str(status()["parts"])
    check_rest(jobs.repeat_after_rest)


def test_a_snapshot_has_a_working_index_and_loads_into_one(empty, tmp_path):
    first = add_case(empty, "a", notes="casts")
    snapshots.take(file := tmp_path / "snapshot")
    with closing(sqlite3.connect(file)) as copy:
        assert copy.execute("SELECT rowid FROM archive_noteindex('cast')").fetchall() == [(first,)]
    set_notes(empty, {first: "plate"})
    snapshots.load(file)
    assert (noted_with(("cast",)).tolist(), noted_with(("plate",)).tolist()) == ([first], [])
    assert NoteStems.objects.get().text == "cast"
