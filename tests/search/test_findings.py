"""What a result says about findings, in the API, on the page, in the command and in the exports."""

import csv
import html
import io
import json
import re

import numpy as np
import pytest
from django.core.management import call_command

from features.encoder.session import Encoder
from features.imaging.pictures import png
from retrieval.archive.findings import Statement, box, set_findings
from retrieval.archive.images import delete_images, set_held
from retrieval.archive.models import Source
from retrieval.pipeline.findings import prepare_findings
from retrieval.search.models import Query
from tests.archive_fixtures import add_files, fill, prepared
from tests.pipeline.test_findings import film, stated, touches
from tests.search.conftest import Asker, ids, upload

pytestmark = pytest.mark.usefixtures("tiny_encoder")

#: The seeds from here on are unread. An odd seed has a plate.
READ = 40
PLATED, PLAIN = 101, 100


def file(seed):
    return upload(data=png(film(seed)[0]))


def noise(seed):
    """A finding that no picture shows."""
    return Statement("cough", seed // 2 % 2 == 0)


@pytest.fixture
def images(empty):
    """By seed, 40 read images and 4 unread ones, of which one has a predicted absence."""
    images = add_files(empty, [png(film(seed)[0]) for seed in range(READ + 4)], ["chest"])
    said = {images[seed].pk: [*stated(seed), noise(seed)] for seed in range(READ)}
    set_findings(empty, said | {images[READ].pk: [Statement("plate", False, Source.PREDICTED)]})
    prepare_findings(prepared(empty, "best"))
    return images


@pytest.fixture
def ask(api, radiologist, images):
    return Asker(api(radiologist))


def sides(answer):
    """The ids of the neighbours with the finding, and of those without it."""
    neighbours = answer["neighbours"]
    return [[each["id"] for each in neighbours if each.get("present") is s] for s in (True, False)]


def said(answer, name="plate"):
    return next(each for each in answer["findings"] if each["finding"] == name)


def shown(ask, answer, **options):
    response = ask.client.get(f"/queries/{answer['id']}/", options)
    assert response.status_code == 200
    return response


def tiles(page, section):
    part = re.search(rf'<section id="{section}">.*?</section>', page.text, re.DOTALL)[0]
    return [int(pk) for pk in re.findall(r'data-image="(\d+)"', part)]


def table(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))


def test_the_command_gives_findings_straight_after_an_import(db, tmp_path):
    def query(*options):
        out = io.StringIO()
        call_command("query", str(tmp_path / "query.png"), *options, stdout=out)
        return out.getvalue()

    (folder := tmp_path / "scans").mkdir()
    for seed in range(READ):
        (folder / f"{seed}.png").write_bytes(png(film(seed)[0]))
    rows = [f"{seed}.png,chest,{'Plate' if seed % 2 else 'No Finding'}" for seed in range(READ)]
    (folder / "labels.csv").write_text("\n".join(["image,label,findings", *rows]))
    (tmp_path / "query.png").write_bytes(png(film(PLATED)[0]))
    call_command("import_archive", str(folder), "--finding-column", "findings")

    answer = json.loads(query("--json"))
    [found] = answer["findings"]
    assert found.items() >= {"finding": "plate", "reliable": True, "box": None}.items()
    assert found["probability"] > 0.5
    for each in answer["neighbours"]:
        assert each["findings"] == (["plate"] if int(each["name"][:-4]) % 2 else [])
    text = query("--about", "plate", "-k", "4")
    assert "plate (50.0% of the read images in this category; AUC" in text
    assert (text.count("with plate"), text.count("without plate")) == (2, 2)


def test_cases_with_a_finding_stand_beside_those_stated_to_be_without_it(ask, images):
    plated, plain = ({image.pk for image in images[start:READ:2]} for start in (1, 0))
    by_look = ask.query(file(PLATED), k=100)
    assert (len(ids(by_look)), by_look["about"]) == (len(images), None)
    expected = [[pk for pk in ids(by_look) if pk in side] for side in (plated, plain)]
    assert sides(ask.again(by_look, about="Plate")) == expected
    assert sides(ask.again(by_look, about="plate", k=6)) == [side[:3] for side in expected]
    assert "No image" in ask.again(by_look, about="gout")["about"][0]

    page = shown(ask, by_look, k=6)
    assert [tiles(page, "with"), tiles(page, "without")] == [side[:3] for side in expected]
    assert "50&nbsp;% have it" in page.text
    assert "Among the read" in page.text
    assert "of 100 pairs apart in this category" in page.text
    assert page.text.count('class="outlines"') == 1 + 3

    alone = shown(ask, by_look, k=6, about="none")
    assert [each.card.id for each in alone.context["others"]] == ids(by_look)[:6]
    assert 'id="with"' not in alone.text
    assert 'class="likelihood"' in alone.text


def test_an_unreliable_model_gives_no_likelihood_and_no_image_is_called_normal(ask):
    answer = ask.query(file(PLAIN))
    assert not said(answer, "cough")["reliable"]
    assert not any(each["likely"] for each in answer["findings"])
    page = shown(ask, answer)
    assert re.search("rules nothing out. Only <a [^>]*>plate</a> can be predicted", page.text)
    assert 'id="with"' not in page.text
    for form in {}, {"as": "sheet"}:
        text = shown(ask, answer, about="cough", **form).text
        assert "no likelihood is given" in text
        assert "With cough" in text
        assert "A pair is" not in text
        assert 'class="likelihood"' not in text
    columns = table(shown(ask, answer, about="cough", **{"as": "csv"}))[0]
    assert [name for name in columns if "probability" in name] == ["query probability: plate"]


def test_no_likelihood_is_given_in_a_category_without_a_case(ask, empty):
    skulls = fill(empty, range(6), ["skull"])
    set_findings(empty, {image.pk: stated(PLAIN) for image in skulls})
    assert prepare_findings(prepared(empty, "best")).summaries["plate"].reliable
    answer = ask.send("", {"image_id": skulls[0].pk}, about="plate")
    assert (said(answer)["rate"], said(answer)["reliable"]) == (0, False)
    assert 'class="likelihood"' not in shown(ask, answer).text


def test_a_search_by_region_compares_cases_too(ask, empty, images):
    prepared(empty, "regions")
    place = ",".join(map(str, film(PLATED)[1]))
    answer = ask.query(file(PLATED), box=place, about="plate", k=4)
    assert all("box" in each for each in answer["neighbours"])
    page = shown(ask, answer, k=4)
    assert [tiles(page, "with"), tiles(page, "without")] == sides(answer)
    assert list(map(len, sides(answer))) == [2, 2]


def test_the_page_says_why_there_are_no_models_and_still_compares(api, radiologist, collection):
    having, without = collection.images.order_by("pk")[:2]
    set_findings(collection, {having.pk: stated(PLATED), without.pk: stated(PLAIN)})
    ask = Asker(api(radiologist))
    answer = ask.query(experiment="icons", about="plate")
    page = shown(ask, answer)
    assert answer["findings"] == []
    assert "The findings are being learned." in page.text
    assert [tiles(page, "with"), tiles(page, "without")] == [[having.pk], [without.pk]]


def test_filters_and_refinement_keep_the_two_sides(ask, images):
    coughing = {images[seed].pk for seed in range(READ) if noise(seed).present}
    first = ask.query(file(PLATED), about="plate", k=100)
    filtered = ask.step(first, "options", finding="cough")
    assert sides(filtered) == [[pk for pk in side if pk in coughing] for side in sides(first)]
    assert filtered["findings"] == first["findings"]
    last = [side[-1] for side in sides(filtered)]
    refined = ask.rate(filtered, dict.fromkeys(last, 1))
    assert [side[0] for side in sides(refined)] == last
    assert list(map(set, sides(refined))) == list(map(set, sides(filtered)))


def test_held_and_deleted_images_are_on_neither_side(ask, empty):
    first = ask.query(file(PLATED), about="plate", k=100)
    before = sides(first)
    for side in before:
        set_held(empty.images.get(pk=side[0]), True)
        delete_images(empty, [side[1]])
    assert list(map(set, sides(ask.again(first)))) == [set(side[2:]) for side in before]
    page = shown(ask, first, k=100)
    assert {*tiles(page, "with"), *tiles(page, "without")} == {*before[0][2:], *before[1][2:]}


def test_an_outsider_learns_no_finding(ask, api, colleague, empty, images):
    first, outsider = ask.query(file(PLATED), about="plate"), api(colleague)
    assert outsider.get(f"/queries/{first['id']}/?about=plate").status_code == 404
    own = f"/?image={images[1].pk}&about=plate"
    assert outsider.get(own).status_code == 200
    empty.open = False
    empty.save(update_fields=["open"])
    assert outsider.get(own).status_code == 404
    for name in "plate", "gout":
        Asker(outsider).send("", {"image_id": images[1].pk}, status=404, about=name)


def test_the_box_of_a_turned_query_lies_on_the_picture_as_it_was_given(ask):
    pixels, (left, top, right, bottom) = film(PLATED)
    assert touches(said(ask.query(file(PLATED)))["box"], (left, top, right, bottom))
    answer = ask.query(upload(data=png(np.rot90(pixels))))
    assert answer["rotation"] == 270
    assert touches(said(answer)["box"], (top, 1 - right, bottom, 1 - left))
    page = shown(ask, answer).text
    assert re.search(r'"picture (turn-\d)"', page)[1] == re.search(r'"looked-at (.*?)"', page)[1]


def test_an_archive_image_is_encoded_again_only_for_a_place_that_can_be_shown(
    ask, empty, images, monkeypatch
):
    def passes_for(image):
        passes.clear()
        return ask.send("", {"image_id": image.pk}), len(passes)

    passes, run = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda *given: passes.append(1) or run(*given))
    answer, count = passes_for(images[READ + 1])
    assert touches(said(answer)["box"], film(READ + 1)[1])
    assert count == 1

    outlined = {"outlines": [box(0.4, 0.4, 0.6, 0.6)]}
    coughs = [noise(s)._replace(**outlined) if noise(s).present else noise(s) for s in range(READ)]
    set_findings(empty, {image.pk: [each] for image, each in zip(images, coughs, strict=False)})
    assert prepare_findings(empty).summaries["cough"].outlined
    answer, count = passes_for(images[READ + 1])
    assert (said(answer, "cough")["reliable"], count) == (False, 0)


def test_the_exports_and_the_viewer_say_what_the_page_says(ask, as_user, radiologist):
    answer = ask.query(file(PLATED), about="plate", k=4)
    chance = pytest.approx(said(answer)["probability"], abs=1e-4)
    rows = table(shown(ask, answer, k=4, **{"as": "csv"}))
    assert [int(row["image"]) for row in rows] == ids(answer)
    assert [row["compared"] for row in rows] == ["with plate"] * 2 + ["without plate"] * 2
    assert float(rows[0]["query probability: plate"]) == chance
    sheet = shown(ask, answer, k=4, **{"as": "sheet"}).text
    assert re.findall("<h2>(With.*?)</h2>", sheet) == ["With plate", "Without plate"]
    assert "no diagnosis" in sheet

    viewer = ask.client.get("/viewer/", {"result": f"/queries/{answer['id']}/?k=4"})
    assert [each["card"].id for each in viewer.context["strip"] if each["neighbour"]] == ids(answer)
    assert viewer.context["box"] == ",".join(map(str, said(answer)["box"]))

    client = as_user(radiologist)
    assert "plate?" in client.post("/batch/", {"image": file(PLATED)}).text
    assert "rules nothing out" in client.post("/batch/", {"image": file(PLAIN)}).text
    steps = list(Query.objects.order_by("pk").values_list("pk", flat=True))[-2:]
    form = {"name": ["a", "b", "c"], "query": [*steps, 0], "problem": ["", "", "cut"]}
    rows = table(client.post("/batch/predictions.csv", form))
    assert [row["likely_findings"] for row in rows] == ["plate", "", ""]
    assert float(rows[0]["probability: plate"]) == chance
    assert "probability: cough" not in rows[0]


def test_an_unlikely_finding_gets_no_box_and_leads_to_the_unread_images(ask):
    answer = ask.query(file(PLAIN), about="plate")
    page = shown(ask, answer).text
    assert 'id="looked-at"' not in page
    assert not ask.client.get("/viewer/", {"result": f"/queries/{answer['id']}/"}).context["box"]
    link = re.search(r'href="(\S*)">Look in 4 unread images', page)[1]
    assert len(ask.client.get(html.unescape(link)).context["candidates"]) == 4
