import shutil
from dataclasses import replace

import pytest

from features import encoder
from features.codes import Level
from retrieval.archive.images import delete_images, set_held
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Source
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.pipeline import experiments
from retrieval.pipeline.experiments import current_default, find
from retrieval.pipeline.index import folder
from retrieval.pipeline.jobs import submit_download
from retrieval.pipeline.preparation import prepare, prepare_defaults
from retrieval.pipeline.searcher import EmptyCollection, Preparing, searcher_for
from tests.archive_fixtures import fill
from tests.jobs.resting import check_rest


def searcher(collection, name="icons"):
    collection.refresh_from_db()
    return searcher_for(collection, find(name))


def searched(collection, name="icons"):
    return searcher(collection, name).roster.images.ids.tolist()


def run_jobs():
    return [run_now(job).state for job in Job.objects.filter(state=Job.State.QUEUED)]


def test_an_empty_collection_says_so(empty):
    with pytest.raises(EmptyCollection, match="no images yet"):
        searcher(empty)


def test_new_deleted_and_held_images_show_at_once(collection):
    first, second, *rest = searched(collection)
    [new] = fill(collection, [50], ["chest"])
    delete_images(collection, [first])
    set_held(collection.images.get(pk=second), True)
    assert searched(collection) == [*rest, new.pk]
    assert not Job.objects.exists()


def test_each_row_keeps_its_own_feature_through_changes(collection):
    before = searcher(collection).shared(Level.LABEL)["references"]
    expected = before[5].copy()
    delete_images(collection, searched(collection)[:2])
    assert (searcher(collection).shared(Level.LABEL)["references"][3] == expected).all()


def test_votes_read_the_current_labels_but_no_predicted_ones(collection):
    first, second, *_ = searched(collection)
    set_labels(collection, {first: [Given("hand")], second: [Given("foot", Source.PREDICTED)]})
    labels = searcher(collection).roster.labels(Level.LABEL)
    assert labels.names[labels.classes[0, 0]] == "hand"
    assert not labels.labelled[1]


def test_another_experiment_is_prepared_by_a_job(collection):
    with pytest.raises(Preparing) as preparing:
        searcher(collection, "tangent")
    run_now(preparing.value.job)
    assert searched(collection, "tangent") == searched(collection)


def test_a_quarters_growth_refits_while_the_old_fits_serve(collection):
    old = searcher(collection).salts
    fill(collection, [50, 51])
    assert searcher(collection).salts == old
    assert run_jobs() == ["done"]
    assert searcher(collection).salts != old
    assert len(searched(collection)) == 36


def test_a_lost_index_is_rebuilt_from_the_database(collection):
    expected = searcher(collection).shared(Level.LABEL)["references"][7].copy()
    shutil.rmtree(folder())
    assert (searcher(collection).shared(Level.LABEL)["references"][7] == expected).all()


def test_the_chore_lets_a_cancelled_preparation_rest(collection, with_encoder):
    with_encoder()
    check_rest(prepare_defaults)


def test_a_collection_gains_best_and_stays_searchable_meanwhile(collection, with_encoder):
    with_encoder()
    prepare_defaults()
    assert current_default(collection).name == "icons"
    assert run_jobs() == ["done"]
    assert current_default(collection).name == "best"
    assert len(searched(collection, "best")) == 24
    [new] = fill(collection, [50], ["chest"])
    assert searched(collection, "best")[-1] == new.pk


def test_a_failed_download_is_not_repeated_unasked(db, monkeypatch):
    def offline(progress, name):
        raise encoder.EncoderUnavailable("No network.")

    monkeypatch.setattr(encoder, "downloadable", lambda: True)
    monkeypatch.setattr(encoder, "fetch", offline)
    assert run_now(submit_download()).error == "No network."
    assert submit_download() is None
    assert submit_download(asked=True)


def test_copy_with_other_candidates_does_not_answer_for_the_original(collection):
    original = find("icons").bind({"shortlist.above": 0})
    nodes = original.network.nodes
    rewired = nodes | {"layout": nodes["layout"] | {"candidates": "CANDIDATES"}}
    copy = experiments.Experiment("copy", replace(original.network, nodes=rewired))
    prepare(collection, original.plan)
    plans = [searcher_for(collection, each).models[Level.LABEL].plan for each in (copy, original)]
    assert [plan["layout"].inputs["candidates"] for plan in plans] == ["CANDIDATES", "shortlist"]
