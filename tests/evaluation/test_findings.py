"""`irma evaluate --findings`, its pages and its API."""

import html
import io
import re

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from features.evaluation import findings as evaluation
from features.imaging.pictures import png
from retrieval.archive.findings import Statement, set_findings
from retrieval.archive.images import delete_images
from retrieval.evaluation.findings import outcomes_of
from retrieval.evaluation.models import FindingsRun
from retrieval.evaluation.runs import prune_runs
from retrieval.jobs.runner import run_now
from tests.archive_fixtures import add_file
from tests.pipeline.test_findings import film, stated

pytestmark = pytest.mark.usefixtures("tiny_encoder")


@pytest.fixture
def films(empty):
    """Two images of each of 21 patients. Odd ones have a plate, and the last two are unread."""
    images = [
        add_file(
            empty, png(film(seed)[0]), [f"view {seed // 2 % 2}"], patient=f"{seed // 2:02}" * 16
        )
        for seed in range(42)
    ]
    read = {image.pk: stated(seed) for seed, image in enumerate(images[:40])}
    read[images[0].pk].append(Statement("one & only", True))
    set_findings(empty, read)
    return images


def test_no_model_sees_the_patient_that_it_scores(films, irma, monkeypatch):
    taught, fit = [], evaluation.fit_models

    def watched(textures, readings):
        taught.append(set(readings.images.ids.tolist()))
        assert {outline.image for outline in readings.outlines} <= taught[-1]
        return fit(textures, readings)

    monkeypatch.setattr(evaluation, "fit_models", watched)
    result = irma("evaluate", "--findings")
    absences = [[image.pk not in ids for ids in taught[:5]] for image in films]
    assert absences[::2] == absences[1::2]
    assert set(map(sum, absences)) == {1}

    marked, plate = result["findings"]
    assert (result["images"], result["patients"], plate["outlined"]) == (40, 20, 20)
    assert plate["auc_interval"][0] < plate["auc"] > 0.9
    assert plate["reliable"]
    assert plate["place_rate"] > 0.7
    counts = [(own["category"], own["present"], own["absent"]) for own in plate["categories"]]
    assert counts == [("view 0", 10, 10), ("view 1", 10, 10)]
    assert (marked["auc"], marked["calibration_error"], marked["reliable"]) == (None, None, False)
    assert "without one & only" in result["caveats"][-1]


def test_shuffled_findings_are_not_reliable(films, empty):
    states = np.random.default_rng(0).permutation(42) % 2
    set_findings(empty, {f.pk: [Statement("x", s)] for f, s in zip(films, states, strict=True)})
    call_command("evaluate", "--findings", stdout=(output := io.StringIO()))
    assert "x: 21 present, 21 absent, not reliable" in output.getvalue()
    low, _ = FindingsRun.objects.get().figures["findings"][0]["auc_interval"]
    assert low < 0.5


def test_figures_open_their_images_and_follow_deletions_and_access(
    films, empty, as_user, developer
):
    client = as_user(developer)
    report = client.post(reverse("findingsruns"), {"collection": "default"}).url
    run = FindingsRun.objects.get()
    cases, api = (reverse(f"{kind}findingsrun-images", args=[run.pk]) for kind in ("", "api-"))
    assert client.get(report).status_code == 200
    assert client.get(f"{cases}?finding=plate").status_code == 404
    run_now(run.job)
    counts = re.findall(r'href="([^"]*/images/[^"]*)">(\d+)<', client.get(report).text)
    assert len(counts) >= 8
    for link, count in counts:
        assert len(client.get(html.unescape(link)).context["cases"]) == int(count)

    def listed(**filters):
        return client.get(api, {"finding": "plate"} | filters).json()

    run.refresh_from_db()
    plate = run.figures["findings"][1]
    assert listed(only="touched")["count"] == round(20 * plate["place_rate"])
    said = [case["probability"] for case in listed(bin=9)["results"]]
    assert np.mean(said) == pytest.approx(plate["calibration"][9]["said"])
    assert all(case["name"] == str(case["id"]) for case in listed()["results"])
    assert client.get(api, {"finding": "plate", "bin": "x"}).status_code == 400

    delete_images(empty, [films[0].pk])
    detail = reverse("api-findingsrun-detail", args=[run.pk])
    [plate] = client.get(detail).json()["figures"]["findings"]
    assert (plate["present"], plate["absent"]) == (20, 19)
    delete_images(empty, [image.pk for image in films[1:]])
    prune_runs()
    left = outcomes_of(FindingsRun.objects.get())
    assert len(left.ids) == len(left.places) == 0
    assert "have been deleted" in client.get(report).text

    empty.open = False
    empty.save(update_fields=["open"])
    for address in report, detail, f"{cases}?finding=plate", f"{api}?finding=plate":
        assert client.get(address).status_code == 404


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "at least 5 patients"),
        (["--split=test"], "--split does not go with --findings"),
        (["--set=k=5"], "only the encoder"),
        (["--set=encoder=no/such"], "has not been downloaded"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(empty, irma, flags, message):
    image = add_file(empty, png(film(1)[0]), ["chest"])
    with pytest.raises(CommandError, match="has a finding"):
        irma("evaluate", "--findings")
    set_findings(empty, {image.pk: stated(1)})
    with pytest.raises(CommandError, match=message):
        irma("evaluate", "--findings", *flags)
