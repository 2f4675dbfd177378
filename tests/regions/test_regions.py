import io
import json
import re

import numpy as np
import pytest
from django.core.management import call_command
from django.urls import reverse
from playwright.sync_api import expect

from features.encoder.session import Encoder
from features.engine.executor import turned
from features.imaging.pictures import png
from features.phantoms import phantom
from features.regions.boxes import overlap
from retrieval.archive.images import delete_images, set_held
from retrieval.archive.models import Category, Image
from retrieval.jobs.models import Job, State
from retrieval.jobs.runner import run_now
from retrieval.pipeline.redraw import set_mirrored
from retrieval.regions.index import Indexed
from retrieval.regions.models import Place
from retrieval.regions.places import keep_up, name_place, pick_prototype
from retrieval.search.fields import BoxField
from retrieval.search.models import Query
from retrieval.search.viewer.masks import set_masks
from tests.archive_fixtures import fill, phantom_file
from tests.browser import log_in
from tests.conftest import PASSWORD
from tests.jobs.resting import check_rest

CHEST = phantom_file("chest", 0)[1]
LEFT_LUNG = "0.6,0.2,0.9,0.7"
#: The middle of a canvas's coloured pixels, as a share of its width. Radiographs are grey.
COLOURED = """(canvas) => new Promise((resolve) => requestAnimationFrame(() => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [sum, count] = [0, 0];
    for (let at = 0; at < data.length; at += 4) {
        if (data[at] > data[at + 2]) [sum, count] = [sum + (at / 4) % canvas.width, count + 1];
    }
    resolve(count ? sum / count / canvas.width : null);
}))"""


def ask(client, data=None, **options):
    upload = io.BytesIO(data or phantom_file("chest", 20)[0])
    query = "&".join(f"{name}={value}" for name, value in options.items())
    return client.post(f"/api/v1/queries/?{query}", {"image": upload})


def work_off():
    for job in Job.objects.filter(state=State.QUEUED):
        assert run_now(job).state == State.DONE


def image(name):
    return Image.objects.get(path=f"{name}.png")


def shows_left_lung(box, seed):
    y, x = phantom("chest", seed, 96).landmarks["left lung"]
    return 0.5 < box[0] < x < box[2] and box[1] < y < box[3]


def test_only_an_admin_turns_it_on_and_sees_the_cost_first(unindexed, api, admin, developer):
    refused = ask(api(developer), box=LEFT_LUNG)
    assert (refused.status_code, "irma run_experiment regions" in refused.text) == (400, True)
    run = api(developer).post("/api/v1/features/runs/", {"experiment": "regions"})
    assert "Only an admin" in run.text
    assert not Job.objects.exists()

    cost = api(admin).get("/api/v1/regions/index/").json()
    assert (cost["on"], cost["images"], cost["seconds"] > 0) == (False, 12, True)
    assert 12 * 20_000 < cost["bytes"] < 2 * 12 * 20_000
    assert api(admin).post("/api/v1/regions/index/").status_code == 202
    work_off()
    assert ask(api(developer), box=LEFT_LUNG).json()["experiment"] == "regions"

    api(admin).delete("/api/v1/regions/index/")
    assert ask(api(developer), box=LEFT_LUNG).status_code == 400


def test_a_box_is_found_filtered_and_refined(indexed, api, radiologist):
    client = api(radiologist)
    found = ask(client, box=LEFT_LUNG).json()
    best = found["neighbours"][0]
    assert best["labels"] == [CHEST]
    assert shows_left_lung(best["box"], int(Image.objects.get(pk=best["id"]).path[6]))

    narrowed = ask(client, box=LEFT_LUNG, category="limbs", above=0.5).json()
    assert sorted(n["id"] for n in narrowed["neighbours"]) == [
        image(f"limbs-{seed}").pk for seed in range(6)
    ]
    assert narrowed["posteriors"] == found["posteriors"]

    ratings = {"ratings": {best["id"]: -1, found["neighbours"][2]["id"]: 1}}
    refined = client.post(f"/api/v1/queries/{found['id']}/feedback/", ratings, "json").json()
    assert refined["neighbours"][0] | {"score": 0, "distance": 0} == found["neighbours"][2] | {
        "score": 0,
        "distance": 0,
        "rating": 1,
    }
    assert best["id"] not in [n["id"] for n in refined["neighbours"]]
    assert (refined["parent"], refined["options"]["box"]) == (found["id"], LEFT_LUNG)

    for box in ("0,0,1", "a,b,c,d", "0.5,0,0.2,1", "0,0,200,300", "0,0,nan,1", "0,0,0.001,1"):
        assert list(ask(client, box=box).json()) == ["box"]
    assert "takes no box" in ask(client, box=LEFT_LUNG, experiment="icons").text


def test_an_upload_passes_the_encoder_once(indexed, api, radiologist, monkeypatch):
    client, passes, run = api(radiologist), [], Encoder.__call__
    first = ask(client, box=LEFT_LUNG).json()["neighbours"]
    monkeypatch.setattr(Encoder, "__call__", lambda *given: passes.append(1) or run(*given))
    assert ask(client, phantom_file("limbs", 20)[0], box=LEFT_LUNG).json()["neighbours"] != first
    assert ask(client, box=LEFT_LUNG).json()["neighbours"] == first
    assert len(passes) == 2


def test_a_box_is_never_moved_to_another_example_or_ignored(indexed, as_user, radiologist):
    client, first = as_user(radiologist), image("chest-0").pk
    start = f"/?image={first}&box={LEFT_LUNG}"
    both = client.post(start, {"action": "ticked", "ticked": image("limbs-0").pk}).url
    other = Query.objects.latest("pk").first
    combined = client.post(both, {"action": "combine", "operator": "or", "other": other}).url
    assert client.get(combined).context["result"].neighbours
    redrawn = client.post(combined, {"action": "options", "box": "0,0,0.5,0.5"}, follow=True)
    assert "Combined results keep their boxes" in redrawn.text

    delete_images(indexed, [first])
    assert "Its image has been deleted" in client.get(both).text


def test_the_command_turns_it_on_and_finds_a_crop(unindexed, tmp_path):
    pixels = phantom("chest", 2, 96).pixels
    (crop := tmp_path / "crop.png").write_bytes(png(pixels[10:70, 30:90]))
    call_command("query", crop, "--json", experiment="regions", stdout=(out := io.StringIO()))
    best = json.loads(out.getvalue())["neighbours"][0]
    assert best["name"] == "chest-2.png"
    true = np.array([30, 10, 90, 70]) / np.tile(pixels.shape[::-1], 2)
    assert overlap(np.array(best["box"]), true) > 0.9

    call_command("query", crop, "--box", "0,0,0.5,0.5", stdout=(out := io.StringIO()))
    assert re.search(r"with regions.*  at 0\.\d\d,", out.getvalue(), re.DOTALL)


def test_a_name_reaches_the_category_and_its_new_images(indexed, api, admin, radiologist):
    category = Category.objects.get(text=CHEST)
    url = f"/api/v1/regions/prototypes/{category.pk}/"
    assert api(admin).put(url, {"image": image("limbs-0").pk}).status_code == 400
    for picked in (image("chest-2"), image("chest-4")):
        assert api(admin).put(url, {"image": picked.pk}).status_code == 204
        indexed.refresh_from_db()
        index = Indexed.of(indexed)
        assert index.prototypes()[category] == picked.pk
        fit = index.searcher.shared("label")["prototypes"]
        assert (fit["pictures"][fit["names"] == CHEST] == index.features(picked.pk)[0]).all()

    named = api(admin).post(f"{url}names/", {"name": " Linker  Lungenflügel", "box": LEFT_LUNG})
    work_off()
    delete_images(indexed, [picked.pk])
    fill(indexed, [6], ["chest"])
    for _ in ("index", "carry"):
        check_rest(keep_up)
        work_off()
    found = api(radiologist).get("/api/v1/regions/places/?name=FLÜGEL linker").json()["results"]
    seeds = {image(f"chest-{seed}").pk: seed for seed in (0, 2, 6)}
    assert {place["image"] for place in found} == set(seeds)
    assert all(shows_left_lung(place["box"], seeds[place["image"]]) for place in found)
    assert all(0.5 < place["confidence"] < 1 for place in found)
    assert not api(radiologist).get("/api/v1/regions/places/?name=heart").json()["results"]

    indexed.open = False
    indexed.save(update_fields=["open"])
    assert api(radiologist).get("/api/v1/regions/places/?collection=default").status_code == 404
    api(admin).delete(f"/api/v1/regions/names/{named.json()['id']}/")
    assert not Place.objects.exists()


def test_a_flip_takes_a_named_place_and_a_stored_box_along(indexed, radiologist):
    category, prototype = Category.objects.get(text=CHEST), image("chest-2")
    pick_prototype(category, prototype.pk)
    name_place(Category.objects.get(text=CHEST), "left lung", [0.6, 0.2, 0.9, 0.7])
    work_off()
    assert Place.objects.count() == 3
    step = Query.begin(prototype, {"box": LEFT_LUNG}, radiologist)
    step.save()
    set_mirrored(prototype, True)
    assert [place.box for place in Place.objects.all()] == [[0.1, 0.2, 0.4, 0.7]]
    assert Query.objects.get().spec["options"]["box"] == "0.1,0.2,0.4,0.7"
    for _ in ("index", "carry"):
        keep_up()
        work_off()
    assert [place.box[2] < 0.55 for place in Place.objects.all()] == [True] * 3


@pytest.mark.parametrize("turn", [1, 2, 7])
def test_a_flip_leaves_a_stored_crop_upright(turn, indexed, radiologist):
    example, picture = image("chest-2"), np.arange(6, dtype=np.uint8).reshape(2, 3)
    Query.begin(example, {"experiment": "regions", "turn": turn}, radiologist).save()
    set_mirrored(example, True)
    after = Query.objects.get().spec["options"]["turn"]
    assert turned(np.fliplr(picture), after).tolist() == np.fliplr(turned(picture, turn)).tolist()


def test_a_box_drawn_before_a_flip_is_not_searched_for(indexed, radiologist, as_user):
    example, client = image("chest-2"), as_user(radiologist)

    def drawn():
        panel = client.get(reverse("region-marker", args=[example.pk])).text
        seen = re.search(r'name="seen" value="(\w+)"', panel)[1]
        return {"action": "options", "experiment": "regions", "box": LEFT_LUNG, "seen": seen}

    stale = drawn()
    set_mirrored(example, True)
    keep_up()
    work_off()
    assert "has changed since" in client.post(f"/?image={example.pk}", stale, follow=True).text
    assert not Query.objects.exists()
    client.post(f"/?image={example.pk}", drawn())
    assert Query.objects.latest("pk").spec["options"]["box"] == LEFT_LUNG


def test_a_panel_opened_after_a_flip_has_the_flipped_box(indexed, radiologist, live_server, page):
    example = image("chest-2")
    step = Query.begin(example, {"collection": "default", "box": LEFT_LUNG}, radiologist)
    step.save()
    log_in(page, live_server.url, radiologist)
    page.goto(f"{live_server}{step.get_absolute_url()}")
    expect(page.locator("#region-tool")).to_be_visible()
    set_mirrored(example, True)
    keep_up()
    work_off()
    page.locator("#region-tool summary").click()
    expect(page.get_by_text("The picture has changed")).to_be_visible()
    page.locator("#region-tool summary").click()
    expect(page.get_by_label("type its sides")).to_have_value("0.1,0.2,0.4,0.7")


def test_a_name_is_not_put_on_another_prototype_than_was_shown(indexed, api, admin, as_user):
    category = Category.objects.get(text=CHEST)
    pick_prototype(category, image("chest-2").pk)
    listed = api(admin).get("/api/v1/regions/prototypes/").json()
    [seen] = (each["seen"] for each in listed if each["category"] == category.pk)
    assert seen in as_user(admin).get(reverse("region-category", args=[category.pk])).text
    form = {"name": "left lung", "box": LEFT_LUNG, "seen": seen}
    addresses = [
        (api(admin), f"/api/v1/regions/prototypes/{category.pk}/names/"),
        (as_user(admin), reverse("region-change", args=[category.pk])),
    ]
    assert [client.post(url, form).status_code for client, url in addresses] == [201, 302]
    pick_prototype(category, image("chest-4").pk)
    assert [client.post(url, form).status_code for client, url in addresses] == [409, 409]
    assert Place.objects.get().image == image("chest-2")


def test_the_smallest_named_place_can_be_searched_for_in_every_image(indexed):
    category = Category.objects.get(text=CHEST)
    for seed in (0, 2, 4):
        pick_prototype(category, image(f"chest-{seed}").pk)
        name_place(category, f"line {seed}", [0.05, 0.4, 0.95, 0.42])
    work_off()
    assert len([BoxField().run_validation(place.option) for place in Place.objects.all()]) == 9


def test_held_and_masked_images_leave_the_index_at_once(indexed, api, radiologist):
    client, held, masked = api(radiologist), image("chest-0"), image("chest-2")
    name_place(Category.objects.get(text=CHEST), "lung", [0.6, 0.2, 0.9, 0.7])
    work_off()
    set_held(held, True)
    places = client.get("/api/v1/regions/places/?name=lung").json()["results"]
    assert {place["image"] for place in places} == {masked.pk, image("chest-4").pk}
    assert held.pk not in [n["id"] for n in ask(client, box=LEFT_LUNG, k=20).json()["neighbours"]]
    set_masks(masked, [[0, 0, 1, 0.5]])
    found = {n["id"] for n in ask(client, box=LEFT_LUNG, k=20).json()["neighbours"]}
    assert found
    assert masked.pk not in found
    work_off()
    indexed.refresh_from_db()
    assert not Indexed.of(indexed).features(masked.pk)[0][:30].any()


def test_a_deleted_prototype_leaves_the_fit(indexed):
    category = Category.objects.get(text=CHEST)
    typical = Indexed.of(indexed).prototypes()[category]
    icon = Indexed.of(indexed).features(typical)[0].copy()
    delete_images(indexed, [typical])
    check_rest(keep_up)
    work_off()
    indexed.refresh_from_db()
    kept = Indexed.of(indexed).model.fits["prototypes"]["pictures"]
    assert [np.array_equal(each, icon) for each in kept] == [False] * 4


def test_each_step_has_a_view_in_the_feature_browser(indexed, as_user, developer):
    result = f"/?image={image('chest-0').pk}&box={LEFT_LUNG}"
    captions = {
        "registration": "this image, registered",
        "maps": "co-occurrence contrast",
        "ribs": "ridges",
        "selection": "the discriminants&#x27; weights",
        "blobs": "20 blobs",
        "identities": "found in this image",
        "usual": "left, top, right, bottom",
        "matches": "Nearest by this distance",
    }
    client = as_user(developer)
    for node, caption in captions.items():
        assert (
            caption in client.get(reverse("feature-query"), {"result": result, "node": node}).text
        )


@pytest.mark.django_db(transaction=True)
def test_a_radiologist_draws_a_box_and_then_takes_a_blob(indexed, radiologist, live_server, page):
    page.goto(f"{live_server}/?image={image('chest-0').pk}&experiment=regions")
    page.get_by_label("Username").fill("radiologist")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.locator("#region-tool summary").click()
    canvas = page.locator(".canvas svg")
    side = canvas.bounding_box()["width"]
    start, end = {"x": 0.6 * side, "y": 0.2 * side}, {"x": 0.85 * side, "y": 0.6 * side}
    canvas.drag_to(canvas, source_position=start, target_position=end)
    page.get_by_role("button", name="Find this region").click()
    expect(page.locator(".examples rect")).to_have_attribute("x", re.compile(r"^(59|6\d)\."))
    expect(page.locator("#neighbours rect")).to_have_count(11)

    page.locator("#region-tool summary").click()
    blob = page.locator("polygon.medium").first
    blob.press("Enter")
    expect(page.get_by_label("type its sides")).to_have_value(blob.get_attribute("data-box"))

    page.locator("#neighbours a:has(rect)").first.click()
    expect(page.locator(".pane[data-state=full]")).to_have_count(2)
    panes = page.locator(".pane canvas").all()
    assert [0.6 < pane.evaluate(COLOURED) < 0.85 for pane in panes] == [True, True]
    page.keyboard.press("h")
    assert 0.15 < panes[1].evaluate(COLOURED) < 0.4
    page.keyboard.press("b")
    assert [pane.evaluate(COLOURED) for pane in panes] == [None, None]


def test_a_radiologist_searches_from_a_prototype(indexed, radiologist, as_user):
    client = as_user(radiologist)
    page = client.get(reverse("region-category", args=[Category.objects.get(text=CHEST).pk]))
    form = re.search(r'(?s)<form action="/">.*?</form>', page.text)[0]
    given = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', form))
    found = client.get("/", given | {"box": LEFT_LUNG})
    assert found.context["result"].search.box == pytest.approx((0.6, 0.2, 0.9, 0.7))
    assert all(neighbour.box for neighbour in found.context["result"].neighbours)
