import io
import json

import pytest
from django.core.management import call_command

from retrieval.archive.images import delete_images
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.evaluation.models import Run
from retrieval.pipeline.store import DatabaseStore
from tests.archive_fixtures import fill


@pytest.fixture(autouse=True)
def few_folds(monkeypatch):
    """Three folds take every path that ten do."""
    monkeypatch.setattr("features.evaluation.evaluator.FOLDS", 3)


@pytest.fixture
def irma(db):
    """Runs a command with --json, and gives what it printed."""

    def command(*arguments):
        output = io.StringIO()
        call_command(*map(str, arguments), "--json", stdout=output)
        return json.loads(output.getvalue())

    return command


@pytest.fixture
def images(empty):
    """Twelve chests and twelve skulls in `default`, in two views each."""
    return fill(empty, range(12), ["chest", "skull"])


@pytest.fixture
def mislabelled(images, empty):
    """A chest with a skull's code."""
    [skull] = labels_of([images[-1].pk])[images[-1].pk]
    set_labels(empty, {images[0].pk: [Given(skull.text)]})
    return images[0]


@pytest.fixture
def run(irma, mislabelled):
    """Three neighbours vote, so that the wrong label misleads no other sample."""
    return Run.objects.get(pk=irma("evaluate", "--set=classifier=knn", "--set=k=3")["id"])


@pytest.fixture
def delete_during_job(monkeypatch):
    """Deletes an image after a job has listed it, and before the job reads its features."""

    def arrange(image):
        waiting, features = [image], DatabaseStore.features

        def late(store, model, step, images, *more):
            if waiting and image.pk in images.ids:
                delete_images(image.collection, [waiting.pop().pk])
            return features(store, model, step, images, *more)

        monkeypatch.setattr(DatabaseStore, "features", late)

    return arrange
