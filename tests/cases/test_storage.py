"""The full-text index through deletions and backups, on the database that the tests run on."""

import sqlite3
from contextlib import closing

import pytest
from django.db import connection

from retrieval.archive.deletion import erase_patients
from retrieval.archive.findings import set_notes
from retrieval.archive.models import NoteStems
from retrieval.archive.words import noted_with, rewrite_index
from retrieval.operations.backup import snapshots
from tests.archive_fixtures import add_file, phantom_file
from tests.cases.conftest import add_case
from tests.server import wait_until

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


def rewrite_after_older_transactions():
    """PostgreSQL keeps dead rows for them, even for those of the tests in another database."""
    with connection.cursor() as cursor:
        mark = cursor.execute("SELECT pg_snapshot_xmax(pg_current_snapshot())::text").fetchone()
        older = "SELECT xid FROM pg_snapshot_xip(pg_current_snapshot()) xid WHERE xid < %s::xid8"
        wait_until(lambda: not cursor.execute(older, mark).fetchall(), seconds=300)
    rewrite_index()


@pytest.mark.parametrize("others", [0, 3])
def test_a_deleted_patients_words_leave_the_storage(empty, others, monkeypatch):
    if connection.vendor == "postgresql":
        monkeypatch.setattr(
            "retrieval.archive.images.rewrite_index", rewrite_after_older_transactions
        )
    kept = [add_case(empty, f"other {number}", notes="cast") for number in range(others)]
    image = add_file(empty, phantom_file("chest", 0)[0], notes=FIRST, patient="a" * 32)
    set_notes(empty, {image.pk: LATER})
    assert [word.encode() in stored() for word in (FIRST, LATER)] == [True, True]
    set_notes(empty, {image.pk: ""})
    erase_patients([image.patient], None)
    assert [word.encode() in stored() for word in (FIRST, LATER)] == [False, False]
    assert sorted(noted_with(("cast",))) == kept


def test_a_snapshot_has_a_working_index_and_loads_into_one(empty, tmp_path):
    first = add_case(empty, "a", notes="casts")
    snapshots.take(file := tmp_path / "snapshot")
    with closing(sqlite3.connect(file)) as copy:
        assert copy.execute("SELECT rowid FROM archive_noteindex('cast')").fetchall() == [(first,)]
    set_notes(empty, {first: "plate"})
    snapshots.load(file)
    assert (noted_with(("cast",)).tolist(), noted_with(("plate",)).tolist()) == ([first], [])
    assert NoteStems.objects.get().text == "cast"
