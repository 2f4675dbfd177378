import json

import pytest
from django.core.management import CommandError

from retrieval.archive.models import Image
from retrieval.evaluation import papers
from retrieval.pipeline.models import ResultMatrix
from tests.archive_fixtures import add_file, fill, phantom_file


def test_one_command_writes_both_papers_figures(irma, empty, tmp_path, api, as_user, developer):
    fill(empty, range(3), ["chest", "skull"])
    result = irma("papers", "--out", tmp_path / "new")
    html, markdown, data = (
        (tmp_path / f"new/papers.{e}").read_text() for e in ("html", "md", "json")
    )
    assert not ResultMatrix.objects.exists()
    assert (result["level"], result["baseline_level"]) == ("region", "label")
    assert json.loads(data)["table_2"] == result["table_2"]
    assert (html.count('<svg class="plot"'), html.count("<img")) == (5, 8)
    assert "| 18.1 | 16.4 |" in markdown

    tangent = irma("evaluate", "--experiment=tangent", "--level=region", "--set=threshold=3500")
    assert result["table_2"]["tangent"]["pooled"].items() <= tangent.items()
    five = irma("evaluate", "--experiment=clef-baseline", "--set=k=5")
    assert result["baseline"]["combination"]["5"].items() <= five.items()

    exported = api(developer).get(f"/api/v1/papers/{result['id']}/export/papers.md/")
    assert exported.text == markdown
    Image.objects.filter(pk=result["tangent_image"]).update(held=True)
    page = as_user(developer).get(f"/evaluation/papers/{result['id']}/").text
    assert "Table 1" in page
    assert "Tangent images" not in page


def test_one_class_is_refused(irma, empty, tmp_path):
    fill(empty, [0, 2], ["chest"])
    with pytest.raises(CommandError, match="two classes"):
        irma("papers", "--out", tmp_path)


def test_labels_without_regions_are_used_as_they_are(empty):
    for seed, label in enumerate(["alpha", "beta"]):
        add_file(empty, phantom_file("chest", seed)[0], [label])
    assert papers.start({}).protocol.level == "label"


def test_a_sample_that_is_deleted_meanwhile_is_in_no_table(
    irma, empty, tmp_path, delete_during_job
):
    delete_during_job(fill(empty, range(3), ["chest", "skull"])[0])
    result = irma("papers", "--out", tmp_path)
    assert result["table_1"]["euclidean"]["class"]["samples"] == 5
    assert result["baseline"]["combination"]["1"]["samples"] == 5
