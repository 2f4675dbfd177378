import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from features.codes import Level
from retrieval.archive.labels import Given, labels_of, set_labels, set_predictions
from retrieval.archive.models import VOTING, Image
from retrieval.archive.tree import tree_of
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pipeline.roster import roster_of
from retrieval.review.models import Prediction
from retrieval.review.predictions import Categoriser, categorise_all, submit_categorising
from retrieval.search.viewer.masks import set_masks
from tests.archive_fixtures import add_file, fill, phantom_file, prepared
from tests.jobs.resting import check_rest


def test_predictions_reach_the_tree_but_neither_vote_nor_count_as_changes(collection, unlabelled):
    assert {pk: labels[0][:2] for pk, labels in labels_of(unlabelled).items()} == {
        pk: (code, "predicted") for pk, code in unlabelled.items()
    }
    assert collection.revision == 24 + 4
    assert roster_of(collection).labels(Level.LABEL).labelled.sum() == 24
    tree = tree_of(collection)
    assert (len(tree.find("chest").images), len(tree.unlabelled)) == (5, 4)


def test_predictions_are_redone_only_for_new_images_or_new_fits(collection, unlabelled):
    assert submit_categorising(collection) is None
    add_file(collection, phantom_file("limbs", 8)[0])
    assert runner.run_now(submit_categorising(collection)).result["categorised"] == 1
    fill(collection, seeds=[5])
    assert runner.run_now(submit_categorising(prepared(collection))).result["categorised"] == 5


def test_a_masked_image_is_predicted_again(collection, unlabelled):
    pk = min(unlabelled)
    before = labels_of([pk])
    set_masks(Image.objects.get(pk=pk), [[0, 0, 1, 0.6]])
    collection.refresh_from_db()
    assert sum(runner.run_now(submit_categorising(collection)).result.values()) == 1
    assert labels_of([pk]) != before


def test_late_prediction_does_not_replace_a_persons_label(collection, unlabelled):
    pk = min(unlabelled)
    set_labels(collection, {pk: [Given("hand", "confirmed")]})
    assert set_predictions(collection, {pk: {"foot": 0.9}}) == set()
    assert labels_of([pk])[pk] == [Given("hand", "confirmed")]


def test_image_can_be_likely_in_two_categories(collection):
    chests = Image.objects.filter(path__startswith="chest").values_list("pk", flat=True)
    set_labels(collection, {pk: [Given("lungs"), Given("ribs")] for pk in chests})
    pk = add_file(collection, phantom_file("chest", 8)[0]).pk
    likelihoods = Categoriser(collection).likelihoods(np.array([pk]))[pk]
    assert likelihoods == pytest.approx({"lungs": 1, "ribs": 1}, abs=0.1)


def test_patient_can_be_left_out(empty):
    own = add_file(empty, phantom_file("chest", 0)[0], ["own"], patient="a" * 32)
    add_file(empty, phantom_file("skull", 0)[0], ["other"])
    pk = add_file(empty, phantom_file("chest", 2)[0], patient=own.patient).pk
    prepared(empty)
    best = [next(iter(Categoriser(empty, out).likelihoods([pk])[pk])) for out in (False, True)]
    assert best == ["own", "other"]


def test_unfamiliar_image_gets_no_label_and_a_group_of_its_own(collection, admin, api, monkeypatch):
    monkeypatch.setattr("features.engine.executor.Answer.unfamiliar", True)
    image = add_file(collection, phantom_file("chest", 8)[0])
    assert runner.run_now(submit_categorising(collection)).result["unfamiliar"] == 1
    assert api(admin).get("/api/v1/review/").json()["count"] == 0
    [listed] = api(admin).get("/api/v1/review/?group=unfamiliar").json()["results"]
    assert (listed["id"], listed["labels"]) == (image.pk, [])


def test_nothing_is_predicted_without_any_label(empty):
    add_file(empty, phantom_file("chest", 0)[0])
    assert submit_categorising(prepared(empty)) is None


def test_filter_sees_predictions_as_they_are_written(collection, admin, api):
    def found():
        given = {"image": SimpleUploadedFile("q.png", phantom_file("chest", 9)[0])}
        answer = api(admin).post("/api/v1/queries/?category=chest&above=0.3", given)
        return pk in [neighbour["id"] for neighbour in answer.json()["neighbours"]]

    pk = add_file(collection, phantom_file("chest", 8)[0]).pk
    assert not found()
    call_command("categorise")
    assert found()


def test_a_new_class_is_suggested_without_waiting_for_a_refit(collection, unlabelled):
    chest, fitted = min(unlabelled), collection.preparations.get().revision
    twin = add_file(collection, phantom_file("chest", 10)[0])
    runner.run_now(submit_categorising(collection))
    chests = Image.objects.filter(path__startswith="chest", labels__source__in=VOTING)
    set_labels(collection, {image.pk: [Given("thorax")] for image in chests[:3]})
    categorise_all()
    runner.finish(Job.objects.get(state="queued"))
    assert collection.preparations.get().revision == fitted
    assert all("thorax" in [g.text for g in own] for own in labels_of([chest, twin.pk]).values())


def test_the_chore_does_not_restart_a_cancelled_job_at_once(collection):
    add_file(collection, phantom_file("chest", 8)[0])
    check_rest(categorise_all)


def test_the_queue_counts_what_it_does_not_show(collection, unlabelled, admin, as_user):
    def page(**given):
        return as_user(admin).get("/review/", given).text

    Prediction.objects.filter(pk=min(unlabelled)).update(best=None)
    assert ("3 waiting" in page(), "1 more unfamiliar" in page()) == (True, True)
    assert "3 waiting" in page(group=999)  # Its last image has been labelled.
    Prediction.objects.update(best=None)
    assert ("4 waiting" in page(), "Sort them in groups" in page()) == (True, True)
    Prediction.objects.all().delete()
    assert ("4 waiting" in page(), "Sort them in groups" in page()) == (True, True)
