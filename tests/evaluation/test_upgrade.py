"""Release 0.1.0 kept grid searches and the papers' runs in an app of their own."""

import json
import sqlite3
from contextlib import closing

import pytest
from django.db import DEFAULT_DB_ALIAS

from irma_web.database import prepare
from retrieval.evaluation.models import Optimisation, Reproduction
from retrieval.operations.backup import snapshots
from tests.released import Release


def insert(database, table, **values):
    values = {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in values.items()}
    marks = ", ".join("?" * len(values))
    database.execute(
        f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", [*values.values()]
    )


@pytest.mark.parametrize("source", ["folder", "backup"])
def test_they_keep_their_ids_results_owners_and_jobs(source, tmp_path, transactional_db, settings):
    release = Release("0.1.0", tmp_path / "release")
    settings.IRMA_PATIENT_KEY, file = release.patient_key, release.data / "irma.sqlite3"
    with closing(sqlite3.connect(file)) as database, database:
        database.row_factory = sqlite3.Row
        run = dict(database.execute("SELECT * FROM evaluation_run").fetchone())
        shared = "options", "created", "collection_id", "test_collection_id", "owner_id", "job_id"
        common = {column: run[column] for column in shared} | {"result": {"withheld": 3}}
        search = {"experiment": run["name"], "network": run["network"], "parameters": {}}
        search |= {"grid": {}, "choose_on": ["train"], "seed": 4, "saved_as": "tuned"}
        for pk in 7, 9:
            insert(database, "optimisation_optimisation", id=pk, **common, **search)
        database.execute("DELETE FROM optimisation_optimisation WHERE id = 9")
        insert(database, "optimisation_reproduction", id=5, **common, baseline_level="label")

    if source == "backup":  # A backup holds this same file.
        assert snapshots.upgrade(file)
    else:
        with snapshots.opened(file, DEFAULT_DB_ALIAS):
            prepare()
    assert snapshots.upgrade(file)  # The migrated database can be restored in its turn.
    snapshots.load(file)

    search, papers = Optimisation.objects.get(pk=7), Reproduction.objects.get(pk=5)
    for row in search, papers:
        assert (row.result, row.job.pk, row.owner.pk) == (
            {"withheld": 3},
            run["job_id"],
            run["owner_id"],
        )
        assert row.protocol.collection.pk == run["collection_id"]
    assert (search.seed, search.saved_as, search.choose_on) == (4, "tuned", ["train"])
    assert (search.guarded, search.origin.name) == (True, run["name"])
    search.pk = None
    search.save()
    assert search.pk > 9
