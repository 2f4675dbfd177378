"""A picked prototype is part of the fit and of its hash, in searches and in evaluations."""

import numpy as np
import pytest
from django.urls import reverse

from features.codes import Level
from features.engine.batch import Batch
from features.evaluation.evaluator import Evaluator
from features.evaluation.judge import Judge
from features.regions.registration import prototypes_in
from retrieval.archive.models import Category
from retrieval.pipeline.store import DatabaseStore
from retrieval.regions.index import Indexed, experiment
from retrieval.regions.places import pick_prototype
from tests.archive_fixtures import phantom_file

CHEST = phantom_file("chest", 0)[1]


@pytest.fixture
def chest(indexed):
    return Category.objects.get(text=CHEST)


def untypical(category):
    typical = Indexed.of(category.collection).prototypes()[category]
    return category.labels.exclude(image=typical).first().image_id


def test_a_pick_changes_the_hash_of_its_fit_and_of_no_stored_feature(chest):
    before = Indexed.of(chest.collection).model.contexts
    pick_prototype(chest, untypical(chest))
    after = Indexed.of(chest.collection).model.contexts
    changed = {name for name in before if before[name].key != after[name].key}
    assert {"prototypes", "registration", "ranking"} <= changed
    assert changed.isdisjoint(["weights", *experiment().plan.stored])
    pick_prototype(chest, None)
    assert Indexed.of(chest.collection).model.contexts["ranking"].key == before["ranking"].key


def test_an_evaluation_uses_a_pick_except_for_that_image(chest, monkeypatch):
    monkeypatch.setattr("features.evaluation.evaluator.FOLDS", 12)
    pick_prototype(chest, picked := untypical(chest))
    index = Indexed.of(chest.collection)
    icon, labels = index.features(picked)[0], index.roster.labels(Level.LABEL)
    rows = np.flatnonzero(index.roster.within([chest.pk]))
    images, store = index.roster.images, DatabaseStore([chest.collection])
    evaluator = Evaluator(Batch(store, images.take(rows), images), Judge(labels.take(rows), labels))

    def uses_the_pick(row, found):
        return np.array_equal(prototypes_in(found.values["prototypes"])[CHEST][0], icon)

    used = dict(evaluator.answers(experiment().plan, uses_the_pick))
    assert used == {at: index.ids[row] != picked for at, row in enumerate(rows)}


def test_the_feature_browser_shows_a_query_that_used_a_pick(chest, as_user, developer):
    pick_prototype(chest, picked := untypical(chest))
    asked = {"result": f"/?image={picked}&box=0.6,0.2,0.9,0.7", "node": "registration"}
    page = as_user(developer).get(reverse("feature-query"), asked)
    assert "this image, registered" in page.text
