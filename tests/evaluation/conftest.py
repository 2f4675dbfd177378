import io
import json

import pytest
from django.core.management import call_command

from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.evaluation.models import Run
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
