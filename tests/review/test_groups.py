import io
import json

import pytest
from django.core.management import CommandError, call_command
from PIL import Image as Picture
from playwright.sync_api import expect

from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import Collection, Image
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.review import decisions
from retrieval.review.groups import offers
from retrieval.review.models import Proposal
from tests.archive_fixtures import add_file, fill, phantom_file, prepared
from tests.browser import log_in

GROUPS, PAGE = "/api/v1/groups/", "/review/groups/one/"


@pytest.fixture
def unsorted(collection):
    """The 24 phantoms without their labels."""
    set_labels(collection, {image.pk: [] for image in collection.images.all()}, None)
    return collection


@pytest.fixture
def pair(unsorted):
    """An image's id, and that of its cropped and reduced copy."""
    picture, data = Picture.open(io.BytesIO(phantom_file("chest", 0)[0])), io.BytesIO()
    picture.crop((4, 2, picture.width - 3, picture.height - 5)).resize((70, 70)).save(data, "JPEG")
    return Image.objects.get(path="chest-0.png").pk, add_file(unsorted, data.getvalue()).pk


def listed(client, **given):
    answer = client.get(GROUPS, given)
    assert answer.status_code == 200, answer.content
    return answer.json()["groups"]


def post(client, action, **given):
    return client.post(f"{GROUPS}{action}/", given, content_type="application/json")


def texts(ids):
    return {label.text for own in labels_of(ids).values() for label in own}


def waiting(client):
    return {pk for group in listed(client) if group["kind"] == "like" for pk in group["members"]}


def command(*arguments):
    call_command("groups", *arguments, "--json", stdout=(out := io.StringIO()))
    return [json.loads(line) for line in out.getvalue().splitlines()]


def test_the_command_prepares_and_lists_each_image_once_in_groups_of_one_region(empty):
    images = fill(empty, range(4), ["chest", "skull", "limbs"])
    set_labels(empty, {image.pk: [] for image in images}, None)
    lines = command("-n", "6")
    assert len(lines) == 6
    assert sorted(n for line in lines for n in line["members"]) == sorted(i.path for i in images)
    for line in lines:
        assert {name[:5] for name in line["members"]} == {line["typical"][:5]}
    with pytest.raises(CommandError, match="-n"):
        command("-n", "0")


def test_review_counts_unlabelled_images_and_leads_to_their_groups(unsorted, as_user, radiologist):
    Proposal.objects.create(image=unsorted.images.first(), author=radiologist, value=["hand"])
    text = as_user(radiologist).get("/review/").text
    assert "23 waiting" in text
    assert "Sort them in groups" in text


def test_an_unprepared_collection_answers_with_its_job(empty, api, as_user, admin):
    fill(empty, [0], ["chest"])
    answer = api(admin).get(GROUPS)
    assert (answer.status_code, answer.json()["job"]) == (202, Job.objects.get().pk)
    assert "Preparing" in as_user(admin).get(PAGE).text


def test_a_name_labels_the_group_and_is_suggested_for_its_strays(unsorted, api, admin):
    client = api(admin)
    [group] = [group for group in listed(client) if group["next"]]
    assert not group["suggestions"]
    *named, stray = group["members"]
    assert post(client, "name", images=named, labels=["thorax"]).status_code == 200
    assert texts(named) == {"thorax"}
    assert waiting(client).isdisjoint(named)
    [left] = [group for group in listed(client, n=24) if stray in group["members"]]
    assert [each["category"] for each in left["suggestions"]] == ["thorax"]


def test_a_split_gives_both_halves(unsorted, api, radiologist):
    client = api(radiologist)
    whole = listed(client)[0]
    own, other = listed(client, image=whole["typical"], splits=1)
    assert whole["typical"] in own["members"]
    assert sorted(own["members"] + other["members"]) == sorted(whole["members"])
    assert listed(client, image=whole["typical"], splits=50)[0]["members"] == [whole["typical"]]
    assert listed(client, image=10**9) == []


def test_a_proposal_sorts_the_group_for_its_author_alone(
    unsorted, api, as_user, radiologist, admin
):
    ids, browser = listed(api(admin))[0]["members"], as_user(radiologist)
    page = browser.post(PAGE, {"image": ids, "name": "thorax"}, follow=True)
    assert not texts(ids)
    assert waiting(api(radiologist)).isdisjoint(ids)
    assert waiting(api(admin)) >= set(ids)
    action, proposals = page.context["undo"]
    browser.post(PAGE, {action: proposals})
    assert not Proposal.objects.exists()
    for action in "hold", "delete", "release", "undo":
        assert browser.post(PAGE, {"image": ids, action: ids}).status_code == 403


def test_a_large_group_is_named_and_undone_whole(unsorted, as_user, admin, monkeypatch):
    monkeypatch.setattr(decisions, "MOST_IMAGES", 10)
    ids, client = list(unsorted.images.values_list("pk", flat=True)), as_user(admin)
    page = client.post(PAGE, {"image": " ".join(map(str, ids)), "name": "all"}, follow=True)
    assert "Every image has a label" in page.text
    client.post(PAGE, dict([page.context["undo"]]))
    assert not texts(ids)


def test_a_stale_tab_or_a_blank_name_changes_nothing(unsorted, api, admin, monkeypatch):
    monkeypatch.setattr(decisions, "MOST_IMAGES", 1)
    client = api(admin)
    answer = client.get(GROUPS).json()
    *ids, last = sorted(answer["groups"][0]["members"])
    set_labels(unsorted, {last: [Given("hand")]}, admin)
    given = {"images": [*ids, last], "seen": answer["seen"], "labels": ["chest"]}
    for action in "name", "hold", "delete":
        assert post(client, action, **given).status_code == 409
    assert post(client, "name", images=ids, labels=["|"]).status_code == 400
    assert not texts(ids)
    assert Image.objects.filter(held=False).count() == 24


def test_only_a_visible_collection_lends_its_labels(unsorted, api, admin, radiologist):
    other = Collection.objects.create(name="other", open=False)
    fill(other, range(4, 8), ["chest", "skull"])
    prepared(other)
    chest = Image.objects.get(collection=unsorted, path="chest-0.png").pk
    [group] = [g for g in listed(api(admin), like="other", n=24) if g["typical"] == chest]
    first = group["suggestions"][0]
    assert (first["category"], first["collection"]) == (phantom_file("chest", 0)[1], "other")
    outsider = api(radiologist)
    for given in {"like": "other"}, {"collection": "other"}:
        assert outsider.get(GROUPS, given).status_code == 404
    hidden = [other.images.first().pk]
    assert post(outsider, "name", images=hidden, labels=["hand"]).status_code == 400


def sets(client):
    return [group["members"] for group in listed(client) if group["kind"] == "duplicates"]


def test_a_copy_is_held_released_and_deleted(pair, api, admin):
    client, (original, copy) = api(admin), pair
    assert [original, copy] in sets(client)
    assert post(client, "hold", images=[copy]).status_code == 204
    assert all(copy not in group["members"] for group in listed(client))
    post(client, "hold", images=[copy], held=False)
    assert [original, copy] in sets(client)
    assert post(client, "delete", images=[copy]).status_code == 204
    assert list(Image.objects.filter(pk__in=pair).values_list("pk", flat=True)) == [original]


def test_deleting_a_copy_never_takes_its_original_along(pair, api, admin, monkeypatch):
    monkeypatch.setattr("retrieval.archive.identity.look_alike", lambda first, second: True)
    Image.objects.filter(pk=pair[0]).update(instance="a" * 32)
    Image.objects.filter(pk=pair[1]).update(source_instance="a" * 32)
    answer = post(api(admin), "delete", images=[pair[1]])
    assert "would be deleted too" in answer.json()["detail"]
    assert Image.objects.filter(pk__in=pair).count() == 2


@pytest.mark.parametrize("first", ["hold", "delete"])
def test_the_last_copy_of_a_duplicate_stays(pair, api, admin, first):
    client, (original, copy) = api(admin), pair
    assert post(client, first, images=[original, copy]).status_code == 409
    assert post(client, first, images=[original]).status_code == 204
    for action in "hold", "delete":
        answer = post(client, action, images=[copy])
        assert (answer.status_code, "No copy of image" in answer.json()["detail"]) == (409, True)
    assert not Image.objects.get(pk=copy).held


def test_a_job_finds_the_duplicates_of_a_large_collection(pair, api, admin, monkeypatch):
    monkeypatch.setattr(offers, "AT_ONCE", 5)
    client = api(admin)
    assert not sets(client)
    runner.finish(Job.objects.get(pk=client.get(GROUPS).json()["job"]))
    assert list(pair) in sets(client)
    assert client.get(GROUPS).json()["job"] is None


def test_sorting_in_a_browser(page, live_server, pair, admin):
    log_in(page, live_server.url, admin)
    page.goto(f"{live_server.url}/review/groups/")
    expect(page.locator("#waiting")).to_contain_text("25 images without a label")
    page.get_by_text("Name the next group").click()
    expect(page.locator("[data-count]").first).to_be_visible()
    ids = [int(box.get_attribute("value")) for box in page.locator(".member input").all()]
    page.locator(".member label").last.click()
    expect(page.locator("[data-count]").first).to_have_text(str(len(ids) - 1))
    page.locator("#name").fill("<b>thorax")
    page.keyboard.press("Enter")
    expect(page.locator("#undo")).to_be_visible()
    assert (texts(ids[:-1]), texts(ids[-1:])) == ({"<b>thorax"}, set())
    page.locator("#undo").click()
    expect(page.get_by_text("The change is undone.")).to_be_visible()
    assert not texts(ids)


def test_back_leaves_no_stray_out_of_another_group(page, live_server, unsorted, admin):
    log_in(page, live_server.url, admin)
    page.goto(f"{live_server.url}{PAGE}")
    page.locator(".member label").first.click()
    page.locator("#name").fill("thorax")
    page.keyboard.press("Enter")
    expect(page.locator("#undo")).to_be_visible()
    page.go_back()
    expect(page.locator(".member input:not(:checked)")).to_have_count(0)


def test_groups_need_no_job_while_the_first_releases_best_serves(empty, api, admin, with_encoder):
    with_encoder()
    images = fill(empty, range(3), ["chest", "skull"])
    set_labels(empty, {image.pk: [] for image in images}, None)
    prepared(empty, "embedding")
    assert listed(api(admin))
