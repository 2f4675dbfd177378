"""Images are deleted, held and redrawn between the database statements of jobs and searches."""

import io
from contextlib import contextmanager
from datetime import timedelta
from itertools import count

import numpy as np
import pytest
from django.db import connection
from django.db.models import F

from features.codes import Level
from features.engine.executor import Model
from retrieval.archive.images import delete_images, set_held
from retrieval.archive.labels import set_labels
from retrieval.archive.models import Collection, Image
from retrieval.evaluation.matrices import ids_of
from retrieval.evaluation.models import Run
from retrieval.evaluation.runs import outcomes_of
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.operations import jobs
from retrieval.operations.verification import check_indexes
from retrieval.pipeline import roster
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.experiments import find
from retrieval.pipeline.extraction import Task, compute
from retrieval.pipeline.index import Index
from retrieval.pipeline.models import Fit, ResultMatrix
from retrieval.pipeline.preparation import prepare
from retrieval.pipeline.roster import numbers, roster_of
from retrieval.pipeline.runner import no_progress
from retrieval.pipeline.store import DatabaseStore
from retrieval.search.viewer.masks import set_masks
from tests.archive_fixtures import phantom_file, prepared
from tests.operations.test_deletion import command
from tests.pipeline.test_searcher import run_jobs, searched, searcher

BOX = [[0, 0, 0.4, 0.3]]
MOMENTS = range(5, 10_000, 11)


def delete(image):
    delete_images(image.collection, [image.pk])


def redraw(image):
    set_masks(image, BOX)


def hold(image):
    set_held(image, True)


@contextmanager
def interrupted(action, moments):
    """Calls ``action`` before the statements with these numbers, where another process could."""
    moment, depth, busy = count(), len(connection.savepoint_ids), []
    reading = [roster._rosters._entry(each.uuid).lock for each in Collection.objects.all()]

    def before(execute, *statement):
        free = (
            not (busy or any(lock.locked() for lock in reading))
            and len(connection.savepoint_ids) == depth
        )
        if free and statement[0].startswith("SELECT") and next(moment) in moments:
            busy.append(True)
            action()
            busy.clear()
        return execute(*statement)

    with connection.execute_wrapper(before):
        yield


def changing(change, moments, images=None):
    """Applies a change to another image at each moment, and at the most to half of them."""
    waiting = list(Image.objects.order_by("digest")[::2] if images is None else images)
    return interrupted(lambda: waiting and change(waiting.pop(0)), moments)


def saw_deleted(collection):
    left = numbers(list(collection.images.values_list("digest", flat=True)))
    fits = collection.fits.all()
    return [fit for fit in fits if not np.isin(unpack(bytes(fit.members)), left).all()]


def categorise():
    set_labels(Collection.objects.get(), {image.pk: [] for image in Image.objects.all()[:5]})
    command("categorise")


WORK = {
    "refit": lambda: prepare(Collection.objects.get(), find("icons").plan, refit=True),
    "run": lambda: command("run_experiment", "distorted-tangent"),
    "evaluation": lambda: command("evaluate", "--keep-matrix"),
    "optimisation": lambda: command(
        "optimize", "--experiment", "euclidean", "--grid", "icon.size=8,16"
    ),
    "categorising": categorise,
    "verification": lambda: command("verify_archive"),
}


@pytest.mark.parametrize("change", [delete, redraw, hold])
@pytest.mark.parametrize("work", WORK)
def test_work_ends_under_a_stream_of_changes(collection, work, change):
    with changing(change, MOMENTS):
        WORK[work]()
    assert not Job.objects.filter(state="failed").exists()
    assert searched(collection) == sorted(i.pk for i in Image.objects.filter(held=False))
    if job := jobs.submit_due():
        assert run_now(job).state == "done"
    assert jobs.submit_due() is None
    assert change is not delete or not saw_deleted(collection)
    left = set(Image.objects.values_list("pk", flat=True))
    assert all(set(ids_of(matrix)[1]) <= left for matrix in ResultMatrix.objects.all())
    run_jobs()
    assert not any(finding.count for finding in check_indexes(no_progress))


@pytest.mark.parametrize("change", [delete, redraw])
def test_region_indexing_ends_under_a_stream_of_changes(collection, with_encoder, change):
    with_encoder()
    with changing(change, range(20, 10_000, 23)):
        command("run_experiment", "regions")
    searcher(collection, "regions")
    run_jobs()
    assert searched(collection, "regions") == sorted(i.pk for i in Image.objects.all())


def test_a_deleted_reference_does_not_vote_in_an_evaluation(collection, monkeypatch):
    doomed, features = Image.objects.earliest("pk"), DatabaseStore.features

    def late(store, *arguments):
        delete(doomed)
        return features(store, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(DatabaseStore, "features", late)
        command("evaluate", "--experiment", "euclidean")
    assert not ResultMatrix.objects.exists()
    command("evaluate", "--experiment", "euclidean")
    during, after = map(outcomes_of, Run.objects.order_by("pk"))
    assert during.samples.tolist() == after.samples.tolist()
    assert during.results["neighbours"].tolist() == after.results["neighbours"].tolist()


def test_a_job_keeps_the_features_that_it_has_read(collection):
    model, images = searcher(collection).models[Level.LABEL], roster_of(collection).images
    features = DatabaseStore([collection]).features(model, model.plan.stored[0], images)
    before = features[0].copy()
    delete(Image.objects.get(pk=images.ids[0]))
    assert before.any()
    assert (features[0] == before).all()


def test_a_redrawn_image_gives_its_new_feature_under_its_new_digest(collection):
    model, images = searcher(collection).models[Level.LABEL], roster_of(collection).images
    step, image = model.plan.stored[0], Image.objects.get(pk=images.ids[0])
    redraw(image)
    features = DatabaseStore([collection]).features(model, step, images)
    key = model.contexts[step].key
    assert (features[0] == unpack(bytes(image.features.get(context__key=key).value))).all()
    assert images.digests[0] not in Index(key).map().keys


def test_a_feature_of_the_picture_before_a_mask_is_not_stored(collection, monkeypatch):
    model, image, items = Model(find("tamura").plan), Image.objects.earliest("pk"), Task._items
    task = Task.of(model, list(model.plan.stored))
    monkeypatch.setattr(Task, "_items", lambda *given: [items(*given), redraw(image)][0])
    assert [done.images for done in compute(task, [image.pk])] == [1]
    assert not image.features.filter(context__in=[task.ids[name] for name in task.targets])


@pytest.mark.parametrize("moment", range(0, 45, 7))
def test_a_whole_clearing_inside_a_refit_leaves_searches_their_fits(collection, moment):
    def delete_and_clear(image):
        delete(image)
        run_now(jobs.submit_due())

    delete(Image.objects.latest("pk"))
    with changing(delete_and_clear, [moment]):
        WORK["refit"]()
    assert len(searched(collection)) == 22
    if job := jobs.submit_due():
        run_now(job)
    assert not saw_deleted(collection)
    assert len(searched(collection)) == 22


def test_searches_go_on_throughout_a_clearing_under_deletions(collection):
    def delete_and_search(image):
        delete(image)
        assert len(searched(collection)) == Image.objects.count()

    delete(Image.objects.latest("pk"))
    old = searcher(collection).salts
    with changing(delete_and_search, MOMENTS):
        assert run_now(jobs.submit_due()).state == "done"
    assert searcher(collection).salts != old
    assert saw_deleted(collection)
    assert run_now(jobs.submit_due()).state == "done"
    assert not saw_deleted(collection)


def test_the_chore_rests_between_clearings(collection):
    delete(Image.objects.latest("pk"))
    run_now(jobs.submit_after_rest())
    delete(Image.objects.latest("pk"))
    assert jobs.submit_after_rest() is None
    Job.objects.update(ended=F("ended") - jobs.REST - timedelta(seconds=1))
    run_now(jobs.submit_after_rest())
    assert not saw_deleted(collection)
    assert Fit.objects.exists()


def test_a_command_does_not_rely_on_a_clearing_that_began_before_its_deletion(collection):
    delete(Image.objects.latest("pk"))
    first = jobs.submit_due()
    assert jobs.submit_due() == first
    Job.objects.update(state="running", stage="Fitting")
    second = jobs.submit_due()
    assert second != first
    Job.objects.filter(pk=second.pk).update(state="running", stage=jobs.WAITING)
    assert jobs.submit_due() == second


def test_a_search_survives_a_swap_of_fits_at_any_moment(collection):
    for moment in range(8):
        delete(Image.objects.latest("pk"))
        run_now(jobs.submit_due())
        delete(Image.objects.latest("pk"))
        with interrupted(lambda: run_now(jobs.submit_due()), [moment]):
            assert len(searched(collection)) == Image.objects.count()


def test_another_experiment_goes_on_without_a_redrawn_image_until_its_job_ends(collection):
    first, *rest = searched(prepared(collection, "tamura"), "tamura")
    redraw(Image.objects.get(pk=first))
    assert searched(collection, "tamura") == rest
    assert run_jobs() == ["done"]
    assert searched(collection, "tamura") == [first, *rest]


@pytest.mark.parametrize("change", [delete, redraw, hold])
@pytest.mark.parametrize("start", [0, 8, 24])
def test_a_search_and_its_refinement_are_answered(collection, api, radiologist, change, start):
    client = api(radiologist)

    def search():
        file = io.BytesIO(phantom_file("chest", 50)[0])
        return client.post("/api/v1/queries/?k=6", {"image": file})

    first = search().json()
    shown = [neighbour["id"] for neighbour in first["neighbours"]]
    ratings = {"ratings": dict.fromkeys(shown[:4], 1)}
    change(Image.objects.latest("pk"))
    with changing(change, range(start, 100, 5), map(Image.objects.in_bulk().get, shown)):
        refined = client.post(f"/api/v1/queries/{first['id']}/feedback/", ratings, format="json")
        again = search()
    assert (refined.status_code, again.status_code) == (200, 200)
    assert len(again.json()["neighbours"]) == 6
