import re

import pytest
from django.core.management import CommandError

from retrieval.archive.images import delete_images
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection, Image, Label
from retrieval.evaluation.models import Run
from retrieval.evaluation.runs import outcomes_of, prune_runs
from retrieval.pipeline.models import ResultMatrix
from tests.archive_fixtures import add_file, phantom_file


def test_a_wrong_label_is_an_error(irma, mislabelled):
    figures = irma("evaluate", "--level", "region", "--set", "classifier=knn", "--set", "k=3")
    assert (figures["samples"], figures["classes"], figures["errors"]) == (24, 2, 1)
    assert figures["error_interval"][0] < figures["error_rate"] < figures["error_interval"][1]
    assert figures["irma_score"] is None


def test_unlabelled_images_and_clutter_are_no_samples(irma, images, empty):
    set_labels(empty, {images[0].pk: [], images[1].pk: [Given("CCCC-CCC-CCC-CCC")]})
    figures = irma("evaluate")
    assert (figures["samples"], figures["references"]) == (22, 24)


def test_splits_and_their_unions(irma, images):
    for number, split in enumerate(["train", "development", "test"]):
        Image.objects.filter(pk__in=[image.pk for image in images[number::3]]).update(split=split)
    figures = irma("evaluate", "--split", "test", "--reference-split", "train+dev")
    assert (figures["samples"], figures["references"]) == (8, 16)


def test_another_collection_may_spell_classes_differently(irma, empty):
    other = Collection.objects.create(name="other")
    for region in ("chest", "skull"):
        add_file(empty, phantom_file(region, 0)[0], [region])
        add_file(other, phantom_file(region, 2)[0], [region.upper()])
    figures = irma("evaluate", "--test-collection", "other")
    assert (figures["samples"], figures["error_rate"]) == (2, 0)


def test_samples_that_cannot_be_right_are_named(irma, empty):
    add_file(empty, phantom_file("chest", 0)[0], ["chest"])
    other = Collection.objects.create(name="other")
    for region in ("chest", "skull"):
        add_file(other, phantom_file(region, 0)[0], [region])
    figures = irma("evaluate", "--test-collection", "other", "--experiment", "euclidean")
    assert (figures["samples"], figures["error_rate"]) == (1, 1)
    assert [text.partition(" sample")[0] for text in figures["caveats"]] == [
        "Left out: 1",
        "Counted as wrong: 1",
    ]


def test_header_labels_are_scored_only_on_request(irma, images):
    Label.objects.update(source="dicom")
    with pytest.raises(CommandError, match="label sources dicom"):
        irma("evaluate")
    assert irma("evaluate", "--sources", "dicom")["samples"] == 24


def test_a_lone_patient_cannot_be_left_out(irma, images):
    Image.objects.update(patient="ab" * 16)
    with pytest.raises(CommandError, match="once its own patient is left out"):
        irma("evaluate")
    assert irma("evaluate", "--leave-out", "image")["samples"] == 24


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--experiment nope", "no experiment named nope"),
        ("--collection nope", "no collection named nope"),
        ("--set nope=1", "nope is not a parameter"),
        ("--set size=big", "size must be a whole number"),
        ("--set size", "NAME=VALUE"),
        ("--split test", "It has no splits"),
        ("--sources predicted", "no source to score by"),
        ("--level anatomy", "an axis needs IRMA codes"),
        ("--matrix 7", "no result matrix 7"),
        ("--report nowhere/report.html", "cannot be written"),
    ],
)
def test_mistakes_get_one_line_and_no_run(irma, empty, flags, reason):
    add_file(empty, phantom_file("chest", 0)[0], ["chest"])
    with pytest.raises(CommandError, match=reason) as raised:
        irma("evaluate", *flags.split())
    assert "\n" not in str(raised.value)
    assert not Run.objects.exists()


def test_a_later_run_reuses_the_matrices(irma, images):
    irma("evaluate", "--experiment", "clef-baseline")
    stored = set(ResultMatrix.objects.values_list("pk", flat=True))
    irma("evaluate", "--experiment", "clef-baseline", "--set", "third_weight=2", "--level=region")
    assert set(ResultMatrix.objects.values_list("pk", flat=True)) == stored
    assert len(stored) == 3


def test_the_submission_scores_as_the_run_did(irma, mislabelled, tmp_path):
    figures = irma("evaluate", "--submission", tmp_path / "run.txt")
    rows = Label.objects.values_list("image__path", "category__text")
    (tmp_path / "truth.csv").write_text("".join(f"{path};{code}\n" for path, code in rows))
    score = irma("score", tmp_path / "truth.csv", tmp_path / "run.txt")
    assert (score["images"], score["missing"]) == (24, 0)
    assert score["total"] == pytest.approx(figures["irma_score"])
    assert score["total"] > 0


def test_a_submission_tells_namesakes_apart(irma, empty, tmp_path):
    truth = ""
    for region, seed in ((region, seed) for region in ("chest", "skull") for seed in (0, 2)):
        data, code = phantom_file(region, seed)
        add_file(empty, data, [code], f"{region}/{seed}.png")
        truth += f"{region}\\{seed}.png;{code}\n"
    (tmp_path / "truth.csv").write_text(truth)
    irma("evaluate", "--experiment", "clef-baseline", "--submission", tmp_path / "run.txt")
    score = irma("score", tmp_path / "truth.csv", tmp_path / "run.txt")
    assert (score["images"], score["total"]) == (4, 0)


def test_the_saved_report_stands_alone(irma, mislabelled, tmp_path):
    irma("evaluate", "--report", tmp_path / "plain.html")
    irma("evaluate", "--report", tmp_path / "full.html", "--radiographs")
    plain, full = ((tmp_path / f"{name}.html").read_text() for name in ("plain", "full"))
    assert "chest, PA" in plain
    assert "image/jpeg" not in plain
    assert "image/jpeg" in full
    assert not re.search(r'(href|src)="(?!data:)|chest-0', full)


def test_a_run_keeps_its_labels_but_not_deleted_images(run, images, empty):
    before = outcomes_of(run)
    set_labels(empty, {images[1].pk: [Given("other")]})
    delete_images(empty, [images[0].pk])
    prune_runs()
    run = Run.objects.get()
    assert not run.stale
    after = outcomes_of(run)
    assert images[0].pk not in [*after.samples, *after.references]
    assert (after.truth == before.truth[1:]).all()
    assert (run.figures["samples"], run.notes["deleted"]) == (23, 1)
    for old, new in zip(before.results["neighbours"][1:], after.results["neighbours"], strict=True):
        assert before.references[old[old != 0]].tolist() == after.references[new[new >= 0]].tolist()


def test_a_sample_that_is_deleted_meanwhile_is_not_in_the_printed_figures(
    irma, images, delete_during_job
):
    delete_during_job(images[0])
    result = irma("evaluate", "--experiment=euclidean")
    assert result["samples"] == 23
    assert "Deleted since, and taken out of the figures: 1 sample." in result["caveats"]
