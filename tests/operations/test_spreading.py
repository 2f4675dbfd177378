"""Work that is cut into shares comes out as if one process had done it."""

import numpy as np
import pytest

from features.codes import Level
from features.engine.batch import Batch
from retrieval.ingest import jobs, reader
from retrieval.ingest.options import ImportOptions
from retrieval.jobs import shards
from retrieval.jobs.models import Job
from retrieval.pipeline import matrix_shards, store
from retrieval.pipeline.experiments import find
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.roster import roster_of
from tests.archive_fixtures import prepared
from tests.ingest.archives import png, stored, zipped


@pytest.fixture
def ended(settings, monkeypatch):
    """The state in which each share ended."""
    settings.REDIS_URL = "redis://never-reached"
    monkeypatch.setattr("retrieval.jobs.runner._announce", lambda job: None)
    attempt, states = shards.attempt, []

    def watched(pk, watcher):
        attempt(pk, watcher)
        states.append(Job.objects.get(pk=pk).state)

    monkeypatch.setattr(shards, "attempt", watched)
    return states


def test_import_is_shared_and_what_a_worker_cannot_see_is_made_up(
    empty, ended, tmp_path, monkeypatch
):
    monkeypatch.setattr(jobs, "FILES", 3)
    members, walks = reader.members, iter([False])

    def unmounted_once(options):
        yield from members(options) if next(walks, True) else ()

    monkeypatch.setattr(reader, "members", unmounted_once)
    files = {f"{'chest' if n % 2 else 'hand'}/{n}.png": png(n) for n in range(12)}
    source = zipped(tmp_path / "in.zip", files | {"hand/bad.png": b"\x89PNG\r\n\x1a\n"})
    record = jobs.import_now("in.zip", ImportOptions(source=str(source)))
    assert ended == ["done"] * 5
    assert (record.counts["imported"], record.counts["failures"], record.entries.count()) == (
        12,
        1,
        13,
    )
    assert stored() == {f"{n}.png": ["chest" if n % 2 else "hand"] for n in range(12)}
    assert not record.uploads.exists()


@pytest.mark.parametrize("experiment", ["idm", "castelli"])
def test_shared_matrix_is_the_same_matrix(small, ended, monkeypatch, experiment):
    monkeypatch.setattr(matrix_shards, "ENTRIES", 16)
    plan = find(experiment).plan
    salts = prepared(small, experiment).preparations.get(plan=plan.key).salts[Level.LABEL]
    model, images = store.restore(small, plan.for_size(8), salts), roster_of(small).images
    step = next(step for step in model.plan.steps.values() if step.is_comparison)
    shared, alone = (
        Batch(store.DatabaseStore([small], keep_matrices=keep), images, images).matrix(model, step)
        for keep in (True, False)
    )
    assert ended == ["done"] * 4
    assert np.array_equal(shared, alone)
    assert ResultMatrix.objects.count() == 1

    # A clearing removes the fits that the shares read.
    ResultMatrix.objects.all().delete()
    small.fits.all().delete()
    assert np.array_equal(
        Batch(store.DatabaseStore([small]), images, images).matrix(model, step), alone
    )
    assert ended == ["done"] * 8
