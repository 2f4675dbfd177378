"""What a search leaves out as a copy of its query does not vote in an evaluation either."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from django.db import connection

from features.codes import Level
from features.engine.batch import Batch
from features.engine.executor import turned
from features.imaging import read_reduced
from features.imaging.pictures import png
from retrieval.archive.models import Collection
from retrieval.pipeline.copies import copies_of_pictures
from retrieval.pipeline.experiments import find
from retrieval.pipeline.redraw import redraw
from retrieval.pipeline.roster import numbers, roster_of
from retrieval.pipeline.searcher import searcher_for
from retrieval.pipeline.store import DatabaseStore
from tests.archive_fixtures import add_file, phantom_file

PIXELS = read_reduced(phantom_file("chest", 0)[0]).pixels


@pytest.fixture
def original(collection):
    collection.images.filter(path="chest-0.png").update(instance="1")
    return collection.images.get(path="chest-0.png")


@pytest.fixture
def other(collection):
    return Collection.objects.create(name="other")


def left_out(sample, collection):
    """The ids of the references that an evaluation does not rank for the sample."""
    sample.collection.refresh_from_db()
    collection.refresh_from_db()
    searcher, samples = searcher_for(collection, find("icons")), roster_of(sample.collection).images
    references = searcher.roster.images
    store = DatabaseStore([collection], keep_matrices=False)
    batch = Batch(store, samples, references, leave_out_patient=False)
    model, labels = searcher.models[Level.LABEL], searcher.roster.labels(Level.LABEL)
    [rows] = batch.answers(model, labels, [0], lambda _, found: found.distances.candidates.rows)
    return np.delete(references.ids, rows).tolist()


@pytest.mark.parametrize("field", ["instance", "source_instance"])
def test_an_instance_in_another_window_is_a_copy(collection, original, other, field):
    sample = add_file(other, png(PIXELS // 2 + 20), **{field: "1"})
    assert left_out(sample, collection) == [original.pk]
    assert numbers([original.digest])[0] in copies_of_pictures([sample.digest])


def test_another_exposure_with_a_repeated_uid_is_no_copy(collection, original, other):
    sample = add_file(other, phantom_file("skull", 50)[0], instance="1")
    assert left_out(sample, collection) == []
    assert copies_of_pictures([sample.digest]).tolist() == numbers([sample.digest]).tolist()


@pytest.mark.parametrize("masked", ["sample", "reference"])
def test_a_masked_copy_is_a_copy(collection, original, other, masked):
    sample = add_file(other, png(PIXELS))
    image = sample if masked == "sample" else original
    image.masks, image.unmasked = [[0, 0, 0.2, 0.2]], image.digest
    redraw([image])
    sample.refresh_from_db()
    original.refresh_from_db()
    assert sample.digest != original.digest
    assert left_out(sample, collection) == [original.pk]
    assert numbers([original.digest])[0] in copies_of_pictures([sample.digest])


@pytest.mark.parametrize("turn", [1, 4])
def test_a_turned_copy_is_a_copy(collection, original, other, turn):
    assert left_out(add_file(other, png(turned(PIXELS, turn))), collection) == [original.pk]


@pytest.mark.django_db(transaction=True)
def test_a_pooled_thread_keeps_no_connection(empty):
    if connection.vendor == "sqlite":
        pytest.skip("a database in memory is never closed")
    pk, store = add_file(empty, png(PIXELS)).pk, DatabaseStore([empty])
    with ThreadPoolExecutor(1) as pool:
        assert (pool.submit(store.picture, pk).result() == PIXELS).all()
        assert not pool.submit(store.is_turned_copy, pk, pk + 1).result()
        assert pool.submit(lambda: connection.connection).result() is None
