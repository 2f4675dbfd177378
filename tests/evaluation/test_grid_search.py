from collections import Counter

import pytest
from django.core.management import CommandError

from features.engine import executor
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Image
from retrieval.evaluation.models import Optimisation
from retrieval.jobs import runner
from retrieval.pipeline.experiments import find
from retrieval.pipeline.models import ResultMatrix

WEIGHTS = "optimize", "--experiment=clef-baseline", "--weights=0.05"


@pytest.fixture
def splits(images):
    for n, split in enumerate(["train", "development", "test"]):
        Image.objects.filter(pk__in=[image.pk for image in images[n::3]]).update(split=split)


def test_a_weight_search_computes_each_distance_once(irma, images, monkeypatch):
    calls, call = [], executor.call

    def counted(plan, name, inputs):
        calls.extend([name] * plan[name].is_comparison)
        return call(plan, name, inputs)

    monkeypatch.setattr(executor, "call", counted)
    result = irma(*WEIGHTS)
    assert len(result["points"]) == 231
    assert "halved by patient, with seed 0" in result["setting"]
    assert Counter(calls) == dict.fromkeys(["idm", "ccf", "tamura"], len(images))
    calls.clear()
    irma(*WEIGHTS, "--grid=k=1,3")
    assert not calls


def test_the_reported_labels_have_no_say_in_the_choice(irma, images, empty, splits):
    search = "optimize", "--experiment=euclidean", "--grid=threshold=0,5", "--grid=size=4,32"
    before = irma(*search)
    set_labels(empty, {image.pk: [Given("something else")] for image in images[2::3]})
    after = irma(*search)
    assert "(development)" in after["setting"]
    assert after["points"] == before["points"]
    assert before["winner"]["reported"]["error_rate"] < after["winner"]["reported"]["error_rate"]


def test_a_reported_patient_neither_chooses_nor_votes(irma, images, splits):
    Image.objects.filter(pk__in=[image.pk for image in images[:3]]).update(patient="ab" * 16)
    result = irma("optimize", "--experiment=ccf", "--grid=shift=0,1")
    reported = result["winner"]["reported"]
    assert (result["withheld"], result["choosing_samples"]) == (2, 7)
    assert (reported["samples"], reported["references"]) == (8, 14)


def test_the_winner_is_saved_and_the_losers_leave_no_matrix(irma, images):
    search = "optimize", "--experiment=distortion", "--set=classifier=knn", "--save=tuned"
    result = irma(*search, "--grid=radius=0:2:0.25", "--grid=threshold=0,3500")
    plan, winner = find("tuned").plan, result["winner"]
    assert winner["error_rate"] == min(point["error_rate"] for point in result["points"])
    assert winner["settings"].items() <= plan["distance"].settings.items()
    assert plan["classifier"].method.name == "knn"
    assert ResultMatrix.objects.count() <= 3
    with pytest.raises(CommandError, match="named tuned already"):
        irma(*search, "--grid=radius=1")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--choose-on=test", "--report-on=test"], "cannot take part"),
        (["--reference-split=train+test"], "cannot take part"),
        (["--choose-on=test"], "split to report on"),
        (["--report-on=holdout"], "no split named holdout"),
        (["--report-on=train+development+test"], "left to choose on"),
        (["--save=best"], "built-in"),
        (["--seed=-1"], "seed must be"),
        (["--grid=k=1:1000"], "IRMA_MAX_GRID_POINTS"),
    ],
)
def test_a_bad_search_is_refused_before_it_starts(irma, splits, flags, message):
    with pytest.raises(CommandError, match=message):
        irma(*WEIGHTS, *flags)
    assert not Optimisation.objects.exists()


def test_the_api_starts_cancels_resumes_and_saves(api, developer, images):
    client = api(developer)
    asked = {"experiment": "ccf", "grid": ["shift=0:2"]}
    started = client.post("/api/v1/optimisations/", asked, format="json")
    url, job = f"/api/v1/optimisations/{started.json()['id']}/", Optimisation.objects.get().job
    assert runner.cancel(job).state == "cancelled"
    assert "not finished" in client.post(f"{url}save/", {"name": "mine"}).json()["detail"]
    runner.run_now(runner.resume(job))
    saved = client.post(f"{url}save/", {"name": "mine"}).json()
    assert [point["settings"]["shift"] for point in saved["result"]["points"]] == [0, 1, 2]
    assert find("mine").plan["distance"].settings == saved["result"]["winner"]["settings"]
    assert client.delete(url).status_code == 204


def test_the_page_goes_from_a_grid_to_a_saved_experiment(as_user, developer, images, empty):
    client, start = as_user(developer), "/evaluation/optimisation/"
    form = {"collection": "default", "experiment": "clef-baseline", "weights": "0.5"}
    form |= {"level": "label", "leave_out": "patient"}
    assert "not a parameter" in client.post(start, form | {"grid": "x=1"}).text
    url = client.post(start, form | {"grid": "k = 1, 3 shift=4"}).url
    assert "<progress" in client.get(url).text
    runner.run_now(Optimisation.objects.get().job)
    assert "Error against weight of tamura" in client.get(url).text
    assert "/networks/experiments/mine/" in client.post(url, {"name": "mine"}, follow=True).text
    assert url in client.get(start).text


@pytest.mark.parametrize("row", [1, 2], ids=["choosing", "reported"])
def test_a_sample_that_is_deleted_meanwhile_is_not_scored(
    irma, images, splits, delete_during_job, row
):
    search = "optimize", "--experiment=euclidean", "--grid=size=8,16"
    delete_during_job(images[row])
    during, after = irma(*search), irma(*search)
    assert during["choosing_samples"] + during["winner"]["reported"]["samples"] == 15
    for key in "points", "baseline", "winner", "gained", "lost":
        assert during[key] == after[key]
