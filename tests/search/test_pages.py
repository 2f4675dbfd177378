"""The query page's forms, exports, teaching sets and preferences."""

import csv
import io
import re
from functools import partial

import pytest

from retrieval.accounts.models import User
from retrieval.archive.images import set_held
from retrieval.archive.models import Image
from retrieval.search.models import Query, TeachingSet
from tests.archive_fixtures import phantom_file, prepared
from tests.queries import queries_for
from tests.search.conftest import upload


@pytest.fixture
def client(as_user, radiologist, collection):
    return as_user(radiologist)


def shown(response):
    return [int(pk) for pk in re.findall(r'data-image="(\d+)"', response.text)]


def table(response):
    text = b"".join(response.streaming_content).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_an_upload_leads_to_its_own_url(client):
    response = client.post("/?level=region", {"image": upload()}, follow=True)
    assert response.redirect_chain == [(Query.objects.get().get_absolute_url(), 302)]
    assert response.context["bars"][0].name == "chest"
    assert len(shown(response)) == 24
    refused = client.post("/", {"image": upload(data=b"text")}, follow=True)
    assert "notice error" in refused.text
    assert Query.objects.count() == 1


def test_an_archive_image_is_saved_as_a_query_only_once_it_is_refined(client, collection):
    url = f"/?image={collection.images.first().pk}&k=5"
    first = client.get(url)
    assert "Already in the archive" in first.text
    assert (len(shown(first)), Query.objects.count()) == (4, 0)
    last = shown(first)[-1]
    refined = client.post(url, {"action": "rate", f"rating-{last}": 1}, follow=True)
    assert shown(refined)[0] == last
    assert shown(client.get(refined.context["undo"].url)) == shown(first)


def test_a_form_that_changes_nothing_says_so(client):
    url = client.post("/", {"image": upload()}).url
    for action, words in {"rate": "Move the slider", "ticked": "Tick at least one"}.items():
        assert words in client.post(url, {"action": action, "rating-1": 0}, follow=True).text
    assert Query.objects.count() == 1


def test_a_query_is_named_kept_shared_and_deleted(client, colleague):
    url = client.post("/", {"image": upload()}).url
    form = {"action": "keep", "name": "<b>Rib</b>", "kept": "on"}
    assert "&lt;b&gt;Rib" in client.post(url, form, follow=True).text
    client.post(url, {"action": "share", "shared_with": ["colleague"]})
    assert colleague.shared_queries.get().kept
    client.post(url, {"action": "delete"})
    assert not Query.objects.exists()


def test_the_list_asks_for_no_thumbnail_that_is_closed(client):
    image = Image.objects.first()
    Query.begin(image, {"collection": image.collection.name}, User.objects.get()).save()
    assert "thumbnail.jpg" in client.get("/queries/").text
    set_held(image, True)
    page = client.get("/queries/").text
    assert ("thumbnail.jpg" in page, "Its image is gone" in page) == (False, True)


def test_pages_ask_the_database_no_more_for_listing_more(client):
    cost = partial(queries_for, client)
    url = client.post("/", {"image": upload()}).url
    client.post("/", {"image": upload()})
    few = [cost(f"{url}?k=2"), cost(f"{url}?k=2&as=sheet"), cost("/queries/")]
    for _ in range(3):
        client.post("/", {"image": upload()})
        client.post(url, {"action": "options", "level": "region"})
    assert [cost(f"{url}?k=20"), cost(f"{url}?k=20&as=sheet"), cost("/queries/")] == few


def test_an_export_has_file_names_for_admins_alone(client, as_user, admin):
    Image.objects.update(notes="=1+1")
    url = f"/?image={Image.objects.first().pk}&k=3&as="
    rows = table(client.get(f"{url}csv"))
    assert [(row["notes"], "file" in row) for row in rows] == [("'=1+1", False)] * 3
    assert table(as_user(admin).get(f"{url}csv"))[0]["file"] == Image.objects.first().name
    sheet = client.get(f"{url}sheet").text
    assert (sheet.count("=1+1"), ".png" in sheet) == (3, False)


def test_a_batch_exports_each_file_with_its_prediction_or_problem(client):
    assert "errorlist" in client.post("/batch/", {"image": upload(data=b"text")}).text
    assert "chest" in client.post("/batch/", {"image": upload()}).text
    form = {"name": ["a", "b"], "query": [0, Query.objects.get().pk], "problem": ["cut", ""]}
    rows = table(client.post("/batch/predictions.csv", form))
    assert [(row["file"], row["category"], row["problem"]) for row in rows] == [
        ("a", "", "cut"),
        ("b", phantom_file("chest", 50)[1], ""),
    ]


def test_a_teaching_set_is_private_until_shared_and_hides_held_images(client, as_user, colleague):
    one, two, three = Image.objects.order_by("pk")[:3]
    client.post("/sets/", {"name": "Ribs", "ticked": [one.pk, two.pk]})
    client.post("/sets/", {"name": "Ribs", "ticked": [two.pk, three.pk]})
    url, other = TeachingSet.objects.get().get_absolute_url(), as_user(colleague)
    assert other.get(url).status_code == other.get(f"/api/v1{url}").status_code == 404
    set_held(two, True)
    client.post(url, {"name": "Ribs", "shared": "on"})
    client.post(url, {"remove": one.pk})
    assert [row["image"] for row in table(other.get(f"{url}?as=csv"))] == [str(three.pk)]
    set_held(two, False)
    assert other.get(f"/api/v1{url}").json()["images"] == [two.pk, three.pk]
    assert other.delete(f"/api/v1{url}").status_code == 404
    assert other.post(url, {"delete": ""}).status_code == 404


def test_a_set_is_made_through_the_api(api, radiologist, collection):
    client, pk = api(radiologist), collection.images.first().pk

    def make(**data):
        return client.post("/api/v1/sets/", data, format="json").json()

    assert make(name="Ribs", images=[pk])["images"] == [pk]
    assert list(make(name="Ribs", images=[987654])) == ["name", "images"]


def test_preferences_shape_new_searches_and_every_page(client, collection):
    prepared(collection, "euclidean")
    form = {"experiment": "euclidean", "result_count": 6, "thumbnail_size": "large"}
    client.post("/account/preferences/", form | {"theme": "light"})
    response = client.post("/", {"image": upload()}, follow=True)
    assert response.context["result"].search.experiment.name == "euclidean"
    assert len(shown(response)) == 6
    assert 'data-theme="light" data-thumbnails="large"' in client.get("/archive/").text
