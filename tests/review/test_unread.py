"""Finding a finding in unread images."""

import numpy as np
import pytest
from playwright.sync_api import expect

from features.imaging.pictures import png
from features.phantoms import phantom
from retrieval.archive.findings import Statement, set_findings, statements_of
from retrieval.archive.history import last_change
from retrieval.archive.images import delete_images
from retrieval.archive.models import Findings, Image
from retrieval.pipeline.findings import prepare_findings
from retrieval.review.models import Proposal
from tests.archive_fixtures import add_file, add_files
from tests.browser import log_in
from tests.encoders import forget_the_encoder

API, PAGE = "/api/v1/review/findings/", "/review/findings/?finding=plate"
PLATE = Statement("plate", True)

pytestmark = pytest.mark.usefixtures("tiny_encoder")


def chest(seed, plated):
    """The plate is striped, as the tiny encoder tells little else apart."""
    pixels = phantom("chest", 2 * seed, side=96).pixels.copy()
    if plated:
        left, top = np.random.default_rng(seed).integers(12, 48, 2)
        pixels[top : top + 24, left : left + 24] = np.arange(24)[:, None] // 3 % 2 * 255
    return png(pixels)


@pytest.fixture
def plates(empty):
    """The four unread chests with a plate. Five more are marked, and 18 have none."""
    chests = [chest(seed, seed % 3 == 2) for seed in range(27)]
    ids = [image.pk for image in add_files(empty, chests, ["chest"])]
    add_file(empty, png(phantom("skull", 0, side=96).pixels), ["skull"])
    set_findings(empty, {pk: [PLATE] for pk in ids[2::3][:5]})
    prepare_findings(empty)
    return set(ids[2::3][5:])


def listed(client, **more):
    return client.get(API, {"finding": "Plate", **more}).json()


def ids_of(answer):
    return [each["id"] for each in answer["results"]]


def answer(client, **fields):
    return client.post(PAGE, {"finding": "plate", **fields}, follow=True)


def test_five_marks_lead_to_the_rest_and_nothing_is_stored(plates, admin, api):
    found = listed(api(admin))
    assert set(ids_of(found)[:4]) == plates
    assert (found["count"], found["predicted"], found["reliable"]) == (22, True, False)
    assert {each["probability"] for each in found["results"]} == {None}
    assert ids_of(listed(api(admin), offset=2, limit=3)) == ids_of(found)[2:5]
    assert Findings.objects.count() == 5


def test_a_category_limits_the_images(plates, admin, api):
    counts = [listed(api(admin), category=name)["count"] for name in ("chest", "skull", "*")]
    assert counts == [22, 1, 23]
    assert api(admin).get(API, {"finding": "plate", "category": "tail"}).status_code == 400
    assert api(admin).get(API, {"finding": "cast"}).status_code == 400


def test_only_a_statement_about_this_finding_takes_an_image_out(plates, admin, api, empty):
    other, guessed, held, deleted = plates
    guess = PLATE._replace(source="predicted")
    set_findings(empty, {other: [Statement("cast", False)], guessed: [guess]})
    Image.objects.filter(pk=held).update(held=True)
    set_findings(empty, {held: []})
    delete_images(empty, [deleted])
    assert plates & set(ids_of(listed(api(admin)))) == {other, guessed}


def test_the_next_page_waits_for_what_the_answers_teach(plates, admin, client, empty, monkeypatch):
    client.force_login(admin)
    shown = client.get(PAGE)
    assert shown.text.count("plate? <small>predicted") == 20
    ids = [each.card.id for each in shown.context["candidates"]]
    assert "Learning from your answers" in answer(client, present=ids[:4], absent=ids[4:6]).text
    prepare_findings(empty)
    shown = client.get(PAGE)
    assert "Learned from 9 with it and 2 without" in shown.text
    assert shown.context["page"].paginator.count == 16

    monkeypatch.setattr("retrieval.review.views.PATIENCE", 0)
    late = answer(client, **shown.context["undo"])
    assert "still being learned" in late.text
    assert late.context["page"].paginator.count == 22


def test_a_reliable_model_gives_probabilities(empty, admin, api, client):
    ids = [add_file(empty, chest(seed, seed % 2), ["chest"]).pk for seed in range(42)]
    set_findings(empty, {pk: [Statement("plate", bool(at % 2))] for at, pk in enumerate(ids[:40])})
    early = listed(api(admin))
    assert (early["learning"], early["results"]) == (True, [])
    client.force_login(admin)
    assert "Learning the findings" in client.get(PAGE).text
    prepare_findings(empty)
    plated, plain = listed(api(admin))["results"]
    assert plated["id"] == ids[41]
    assert plated["probability"] > 0.5 > plain["probability"]
    assert client.get(PAGE).text.count('class="likelihood"') == 2


def test_a_stale_page_saves_nothing(plates, admin, client, empty):
    client.force_login(admin)
    seen, (first, second, *_) = last_change(), plates
    set_findings(empty, {first: [PLATE]})
    assert "changed since you saw them" in answer(client, absent=[first, second], seen=seen).text
    assert statements_of(plates) == {first: [PLATE]}


def test_a_radiologist_proposes_and_undoes_only_that(plates, radiologist, admin, client, api):
    first, second, *_ = plates
    cast = {"findings": {first: [{"name": "cast", "present": True}]}}
    api(radiologist).post("/api/v1/findings/", cast, "json")
    client.force_login(radiologist)
    shown = answer(client, present=[first], absent=[second])
    assert shown.context["page"].paginator.count == 20
    assert (listed(api(admin))["count"], statements_of(plates)) == (22, {})
    assert answer(client, **shown.context["undo"]).context["page"].paginator.count == 22
    assert [each.value for each in Proposal.objects.all()] == [[["cast", True, None]]]


def test_the_page_says_what_is_missing(empty, admin, client, monkeypatch, request):
    image = add_file(empty, chest(0, True), ["chest"])
    client.force_login(admin)
    assert "first mark about five" in client.get(PAGE).text
    set_findings(empty, {image.pk: [PLATE]})
    assert "has “cast” yet" in client.get("/review/findings/?finding=cast").text
    monkeypatch.delenv("IRMA_ENCODER_ONNX")
    monkeypatch.setenv("IRMA_ENCODER", "off")
    request.addfinalizer(forget_the_encoder)
    assert "only with the encoder" in client.get(PAGE).text


def test_a_page_is_answered_by_keyboard_alone(page, live_server, plates, admin, empty):
    log_in(page, live_server.url, admin)
    page.goto(live_server.url + PAGE)

    def press(*keys, left):
        expect(page.locator("#queue li:focus")).to_have_count(1)
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#learning")).to_be_visible()
        prepare_findings(empty)
        expect(page.locator("#waiting")).to_have_text(f"{left} unread")

    order = [int(card.get_attribute("data-id")) for card in page.locator("#queue li").all()]
    press("y", "n", " ", "y", "Enter", left=19)
    states = {pk: own[0].present for pk, own in statements_of(order).items()}
    assert states == {order[0]: True, order[1]: False, order[3]: True}
    press("u", left=22)
    expect(page.locator("#chosen")).to_have_text("3")
    press("ArrowRight", "y", "y", "r", "Enter", left=2)
    stated = [own[0] for _, own in sorted(statements_of(order).items())]
    assert stated == [Statement("plate", pk in plates, "confirmed") for pk in sorted(order)]
