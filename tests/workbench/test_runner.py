from importlib import import_module

import pytest
from django.core.management import CommandError

from features.engine.methods import catalogue
from retrieval.archive import files
from retrieval.archive.labels import Given, set_labels
from retrieval.jobs.handlers import attempt
from retrieval.jobs.models import Job
from retrieval.pipeline import contexts, extraction, runner, store
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.models import Feature
from tests.archive_fixtures import add_file, phantom_file, prepared
from tests.workbench.helpers import ICON, PCA, irma, save


def run(name):
    return irma("run_experiment", name)


def calls(result):
    return result["computed"], result["reused"]


@pytest.fixture(scope="module")
def fragile():
    yield import_module("tests.workbench.fragile").fragile.__name__
    del catalogue()["fragile"]


def test_second_run_computes_nothing(collection):
    assert calls(run("tamura")) == (48, 0)
    again = run("tamura")
    assert (calls(again), again["refitted"]) == ((0, 48), [])


def test_new_image_costs_its_own_calls_and_no_fit(collection):
    save("axes", PCA)
    assert calls(run("axes")) == (24, 48)  # The default experiment made the icons.
    add_file(collection, phantom_file("chest", 9)[0], ["a new class"])
    result = run("axes")
    assert (calls(result), result["refitted"]) == ((1, 74), [])


def test_relabelling_renews_only_supervised_fits_and_only_on_request(collection):
    save("axes", PCA)
    assert run("axes")["refitted"] == ["axes", "width"]
    add_file(collection, phantom_file("chest", 9)[0])
    set_labels(collection, {collection.images.first().pk: [Given("other")]})
    salts = collection.preparations.latest("pk").salts
    assert prepared(collection, "axes").preparations.latest("pk").salts == salts
    result = run("axes")
    assert (result["computed"], result["refitted"]) == (0, ["width"])
    assert run("axes")["refitted"] == []


@pytest.mark.parametrize(("crash", "reason"), [(False, "Not this one"), (True, "crashed")])
def test_one_failing_image_is_listed_and_stops_no_other(collection, fragile, crash, reason):
    icon = Feature.objects.filter(context__name="scale(trim(ROOT), 32x32)").first()
    victim = int(unpack(bytes(icon.value)).sum())
    node = {"method": fragile, "picture": "icon", "victim": victim, "crash": crash}
    save("risky", {**ICON, "feature": node})
    result = run("risky")
    [failure] = result["failed"]
    assert (result["computed"], failure["name"]) == (23, icon.image.name)
    assert reason in failure["reason"]


def test_failed_image_is_tried_again(collection):
    name = files.original_name(collection.images.first().checksum)
    data = files.read(name)
    files.default_storage.delete(name)
    assert "missing" in run("tamura")["failed"][0]["reason"]
    files.save(name, data)
    result = run("tamura")
    assert (calls(result), result["failed"]) == ((2, 46), [])


def test_new_version_makes_new_contexts_from_the_old_inputs(collection, new_version):
    new_version("sobel")
    nodes = run("icons")["nodes"]
    assert {node["node"]: node["computed"] for node in nodes if node["computed"]} == {
        "gradients": 24
    }
    assert Feature.objects.filter(context__method="sobel").count() == 48


@pytest.mark.parametrize("other_worker", ["absent", "helps", "fails"])
def test_long_run_is_shared_and_always_finishes(collection, monkeypatch, other_worker):
    monkeypatch.setattr(extraction, "BATCH", 1)
    monkeypatch.setattr(runner, "SECONDS", 1e-9)
    monkeypatch.setattr(runner, "MOST", 4)
    monkeypatch.setattr("retrieval.jobs.shards.FEWEST", 1)
    monkeypatch.setattr("retrieval.pipeline.extraction.FILES", 1)
    taken = []

    def beside_another_worker(pk, watcher):
        newest = Job.objects.filter(handler=runner.HANDLER, state="queued").latest("pk")
        taken.append(len(Job.objects.get(pk=pk).arguments["images"]))
        if other_worker == "helps":
            attempt(newest.pk)
        elif other_worker == "fails":
            Job.objects.filter(pk=newest.pk).update(state="failed")
        attempt(pk, watcher)

    monkeypatch.setattr("retrieval.jobs.shards.attempt", beside_another_worker)
    assert calls(run("tamura")) == (48, 0)
    shares = [3, 3, 2, 2, 2] + [1] * 10
    assert taken == (shares if other_worker == "absent" else shares[:8])
    assert Feature.objects.filter(context__method="tamura").count() == 24
    assert not Job.objects.filter(handler=runner.HANDLER).exists()


def test_large_features_are_indexed_a_few_at_a_time(collection, monkeypatch):
    monkeypatch.setattr(store, "BLOCK_BYTES", 11_000)
    load, blocks = contexts.load, []
    monkeypatch.setattr(contexts, "load", lambda c, ids: blocks.append(ids) or load(c, ids))
    save("plain", {"feature": {"method": "equalise", "picture": "icon"}, **ICON})
    run("plain")
    assert [len(ids) for ids in blocks] == [10, 10, 4]


def test_unknown_experiment_is_refused_with_the_choices(collection):
    with pytest.raises(CommandError, match=r"Choose one of: .*tamura"):
        run("tamaru")


def test_page_and_api_start_a_run_and_show_each_node(collection, developer, as_user, api):
    refused = api(developer).post("/api/v1/features/runs/", {"experiment": "none"})
    assert refused.status_code == 400
    job = api(developer).post("/api/v1/features/runs/", {"experiment": "tamura"}).json()
    page = as_user(developer).post("/features/", {"experiment": "tamura"}, follow=True)
    assert (page.context["job"].pk, page.context["nodes"][0].state) == (job["id"], "waiting")
    attempt(job["id"])
    assert calls(api(developer).get(job["url"]).json()["result"]) == (48, 0)
    nodes = as_user(developer).get(page.request["PATH_INFO"]).context["nodes"]
    assert [node.done or node.state for node in nodes[:3]] == [24, 24, "indexed"]
