"""The jobs that release 0.1.0 stored under module paths still have their handlers.

tests/operations/test_upgrades.py also runs a queued and a resumable import that it really left.
"""

import inspect
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from retrieval.jobs import runner
from retrieval.jobs.handlers import handler_named
from retrieval.jobs.models import Job, State

migration = import_module("retrieval.jobs.migrations.0004_stable_names")

#: The arguments that the release stored with each kind of job.
ARGUMENTS = {
    "evaluate": "pk keep_matrix",
    "watch-folder": "name",
    "check-body-parts": "collection",
    "pull-dicomweb": "name dates modality",
    "categorise": "collection",
    "matrix-shard": "collections references samples key nodes salts",
    "feature-shard": "targets keys images",
    "prepare": "collection experiment",
    "run-experiment": "collection experiment",
    "download-encoder": "",
    "import": "record",
    "import-shard": "record part",
    "undo-import": "record",
    "grid-search": "pk",
    "papers": "pk",
    "carry-name": "name",
    "index-regions": "collection",
    "clear-deleted": "",
}


@pytest.mark.parametrize("name", migration.NAMES.values())
def test_each_name_has_a_handler_that_takes_the_stored_arguments(name):
    stored = dict.fromkeys(ARGUMENTS[name].split())
    assert inspect.signature(handler_named(name)).bind("run", **stored)


@pytest.mark.parametrize("state", [State.QUEUED, State.FAILED, State.CANCELLED])
def test_a_job_that_the_release_left_runs(db, state):
    job = Job.objects.create(handler="retrieval.operations.clearing.clearing_job", state=state)
    migration.rename_handlers(apps, SimpleNamespace(connection=connection))
    assert runner.run_now(runner.resume(job)).state == State.DONE
