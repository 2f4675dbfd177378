"""Finding models in a collection: when they are learned, and what they say of a query."""

import io
from functools import cache

import numpy as np
import pytest
from django.core.management import call_command

from features.encoder.session import Encoder
from features.engine.executor import turned
from features.imaging.pictures import png
from features.phantoms import phantom
from retrieval.archive.findings import Statement, box, set_findings
from retrieval.archive.images import delete_images
from retrieval.archive.models import Collection, Source
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.operations.jobs import submit_due
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.experiments import find
from retrieval.pipeline.findings import (
    HANDLER,
    models_of,
    prepare_findings,
    submit_all,
    submit_findings,
    why_no_models,
)
from retrieval.pipeline.intake import Intake
from retrieval.pipeline.models import Feature, Fit
from retrieval.pipeline.prune import prune
from retrieval.pipeline.roster import numbers
from retrieval.pipeline.runner import no_progress
from retrieval.search.queries import Example, Search, read_upload
from retrieval.search.ranking import Ranking
from tests.archive_fixtures import add_file, add_files, prepared
from tests.encoders import forget_the_encoder, write_encoder
from tests.jobs.resting import check_rest

SIDE, MARGIN, PLATE = 96, 32, 24

pytestmark = pytest.mark.usefixtures("tiny_encoder")


@cache
def film(seed):
    """A chest beside a blank margin. With an odd seed it has a striped plate, and its box."""
    pixels, place = phantom("chest", 2 * seed, side=SIDE).pixels.copy(), None
    height, width = pixels.shape
    if seed % 2:
        left, top = np.random.default_rng(seed).integers(12, min(height, width) - PLATE - 12, 2)
        pixels[top : top + PLATE, left : left + PLATE] = np.arange(PLATE)[:, None] // 3 % 2 * 255
        corners = [MARGIN + left, top, MARGIN + left + PLATE, top + PLATE]
        place = np.divide(corners, [MARGIN + width, height] * 2).tolist()
    return np.pad(pixels, ((0, 0), (MARGIN, 0))), place


def stated(seed):
    place = film(seed)[1]
    return [Statement("plate", bool(place), outlines=[box(*place)] if place else ())]


@pytest.fixture
def images(empty):
    """By seed, 40 images that nobody has read."""
    return add_files(empty, [png(film(seed)[0]) for seed in range(40)], ["chest"])


@pytest.fixture
def read(empty, images):
    set_findings(empty, {image.pk: stated(seed) for seed, image in enumerate(images)})
    prepare_findings(empty)
    return prepared(empty, "best")


def upload(pixels):
    return read_upload(io.BytesIO(png(pixels)), None)


def assess(collection, source):
    example = Example(source)
    ranking = Ranking(Search(collection, find("best")).of(example))
    image = source if example.in_archive else None
    found = models_of(collection).assess(
        ranking.answer(example), lambda: example.picture, "chest", ranking.digests, image
    )
    return {each.finding: each for each in found}


def touches(first, second):
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))


def test_a_query_gets_the_likelihood_and_the_place_of_a_finding(read):
    summary = models_of(read).summaries["plate"]
    assert (summary.present, summary.absent, summary.outlined) == (20, 20, 20)
    assert summary.reliable
    assert summary.auc > 0.9
    assert summary.rates == {"chest": 0.5}
    assert assess(read, upload(film(100)[0]))["plate"].probability < 0.5
    for seed in 101, 103, 105:
        found = assess(read, upload(film(seed)[0]))["plate"]
        assert found.probability > 0.5
        assert touches(found.box, film(seed)[1])


@pytest.mark.parametrize("turn", [1, 2, 3, 5])
def test_the_place_on_a_turned_query_is_where_the_query_has_it(read, turn):
    pixels, (left, top, right, bottom) = film(101)
    height, width = pixels.shape
    plate = np.zeros(pixels.shape, bool)
    plate[
        round(top * height) : round(bottom * height), round(left * width) : round(right * width)
    ] = 1
    plate = np.rot90(plate, turn % 4)
    left, top, right, bottom = assess(read, upload(turned(pixels, turn)))["plate"].box
    assert plate[int((top + bottom) / 2 * len(plate)), int((left + right) / 2 * plate.shape[1])]


def test_an_image_of_the_archive_is_not_told_its_own_finding(read, images):
    def answers():
        prepare_findings(read)
        sources = images[4], upload(film(4)[0]), upload(turned(film(4)[0], 1))
        return [assess(read, source)["plate"] for source in sources]

    def scores(left_out):
        return models_of(read).score(read, "plate", [images[4].pk], left_out).scores[0]

    before, unseen, seen = answers(), scores(True), scores(False)
    set_findings(read, {images[4].pk: [Statement("plate", True, outlines=[box(0.5, 0, 0.6, 0.1)])]})
    after = answers()
    assert scores(False) > seen + 0.05
    assert scores(True) == pytest.approx(unseen, abs=1e-3)
    expected = models_of(read).score(read, "plate", [images[4].pk], True).probabilities[0]
    assert [each.probability for each in after] == pytest.approx([expected] * 3, abs=1e-4)
    assert [each.box for each in after] == [pytest.approx(each.box, abs=0.01) for each in before]


def test_a_search_and_its_findings_share_one_pass(read, monkeypatch):
    passes, run = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda *given: passes.append(1) or run(*given))
    assert assess(read, upload(film(101)[0]))["plate"].box
    assert len(passes) == 1


def test_a_few_marks_lead_to_the_rest_and_predictions_teach_nothing(empty, images):
    set_findings(empty, {images[seed].pk: [Statement("plate", True)] for seed in (1, 3, 5)})
    models = prepare_findings(prepared(empty, "best"))
    scores = models.score(empty, "plate", [image.pk for image in images[6:]]).scores
    assert (np.argsort(-scores)[:10] % 2 == 1).all()
    assert not models.summaries["plate"].reliable
    assert models.summaries["plate"].auc is None
    assert assess(empty, upload(film(101)[0]))["plate"].box is None

    guesses = [Statement(name, True, Source.PREDICTED) for name in ("plate", "nodule")]
    set_findings(empty, {image.pk: guesses for image in images[6:]})
    assert prepare_findings(empty).context == models.context


def test_old_models_serve_until_a_job_has_learned_a_change(read, images):
    before = models_of(read)
    assert submit_findings(read) is None
    set_findings(read, {images[0].pk: [Statement("nodule", True)]})
    assert models_of(read) is before
    assert run_now(Job.objects.get(handler=HANDLER)).result == {"models": 2}
    assert models_of(read).summaries["plate"].absent == 19
    assert Fit.objects.filter(context__method="finding_models").count() == 1
    submit_all()
    assert Job.objects.filter(handler=HANDLER).count() == 1


def test_neither_the_chore_nor_a_search_restarts_cancelled_learning_at_once(read, images):
    set_findings(read, {images[0].pk: [Statement("nodule", True)]})
    check_rest(lambda: (submit_all(), models_of(read)))


def test_a_deleted_image_leaves_the_models(read, images):
    delete_images(read, [images[1].pk])
    run_now(submit_due())
    summary = models_of(read).summaries["plate"]
    assert (summary.present, summary.outlined) == (19, 19)
    [members] = Fit.objects.filter(context__method="finding_models").values_list("members")
    assert numbers([images[1].digest])[0] not in unpack(bytes(members[0]))
    assert np.isnan(models_of(read).score(read, "plate", [images[1].pk]).scores).all()


def test_the_models_go_with_the_last_finding(read, images):
    set_findings(read, {image.pk: [] for image in images})
    assert prepare_findings(read) is None
    assert not Fit.objects.filter(context__method="finding_models").exists()
    assert why_no_models(read) == "No image in default has a finding yet."


def test_a_new_unread_image_is_scored_without_a_refit(read):
    before = models_of(read).context
    image = add_file(read, png(film(101)[0]), ["chest"])
    assert image.features.filter(context__method="token_texture").exists()
    Intake(read).finish(no_progress)
    assert models_of(read).context == before
    assert models_of(read).score(read, "plate", [image.pk]).probabilities[0] > 0.5


def test_pruning_keeps_the_models_and_their_features(read):
    textures = Feature.objects.filter(context__method__in=["token_texture", "token_grid"])
    prune()
    assert textures.count() == 60
    assert submit_findings(read) is None


def test_a_developer_sees_the_models_in_the_feature_browser(read, developer, as_user):
    client, fit = as_user(developer), Fit.objects.get(context__method="finding_models")
    assert f"/features/fits/{fit.pk}/" in client.get("/features/").text
    assert "taught by 20 present, 20 absent" in client.get(f"/features/fits/{fit.pk}/").text
    texture = Feature.objects.filter(context__method="token_texture").first()
    assert "vary together" in client.get(f"/features/{texture.pk}/").text
    drawn = client.get(f"/features/pictures/{texture.context.key}", {"image": texture.image_id})
    assert drawn["Content-Type"].startswith("image/")


def test_an_import_encodes_each_image_once_and_ends_with_the_models(db, tmp_path, monkeypatch):
    (folder := tmp_path / "scans").mkdir()
    for seed in range(6):
        (folder / f"{seed}.png").write_bytes(png(film(seed)[0]))
    rows = [f"{seed}.png,chest,{'plate' if seed % 2 else 'No Finding'}" for seed in range(6)]
    (folder / "labels.csv").write_text("\n".join(["image,label,findings", *rows]))
    # No original can be read a second time.
    monkeypatch.setattr("retrieval.pipeline.extraction.original_of", None)
    call_command("import_archive", str(folder), "--finding-column", "findings")
    summary = models_of(Collection.objects.get()).summaries["plate"]
    assert (summary.present, summary.absent) == (3, 3)


def test_a_collection_without_findings_pays_nothing(empty, images, django_assert_num_queries):
    Intake(empty).finish(no_progress)
    submit_all()
    assert not Feature.objects.filter(context__method="token_texture").exists()
    assert not Job.objects.exists()
    with django_assert_num_queries(1):
        assert models_of(empty) is None


def test_without_the_encoder_there_are_no_models(read, monkeypatch):
    assert models_of(read)
    monkeypatch.setenv("IRMA_ENCODER", "off")
    assert prepare_findings(read) is None
    assert submit_findings(read) is None
    assert why_no_models(read).startswith("Findings are learned only with the encoder. The enc")


def test_other_weights_need_new_models(read, monkeypatch, tmp_path, request):
    before = models_of(read).context
    monkeypatch.setenv("IRMA_ENCODER_ONNX", str(write_encoder(tmp_path / "other.onnx", seed=1)))
    forget_the_encoder()
    request.addfinalizer(forget_the_encoder)
    assert models_of(read) is None
    assert prepare_findings(read).context != before
