import pytest
from django.contrib.auth.models import Group
from django.core.files.storage import default_storage
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from retrieval.archive import files
from retrieval.archive.models import Collection, Image
from tests.archive_fixtures import add_file, fill, phantom_file

DATA = phantom_file("chest", 0)[0]
PAGES = ["image", "thumbnail", "picture", "api-image-detail"]


def statuses(client, image):
    return {client.get(reverse(name, args=[image.pk])).status_code for name in PAGES}


def test_browser_lists_a_category_in_as_many_queries_as_any(empty, radiologist, as_user):
    def browse(**given):
        with CaptureQueriesContext(connection) as queries:
            cards = client.get("/archive/", given).context["cards"]
        return len(cards), len(queries)

    fill(empty, regions=["chest", "skull"])
    add_file(empty, phantom_file("limbs", 0)[0])
    client = as_user(radiologist)
    browse()
    counts = [browse(), browse(category="Chest"), browse(show="unlabelled")]
    assert counts == [(number, counts[0][1]) for number in (9, 4, 1)]
    assert client.get("/archive/", {"category": "hand"}).status_code == 404


def test_only_admins_see_a_files_name(empty, radiologist, admin, as_user):
    image = add_file(empty, DATA, ["chest"], "Roe, Jane/roe.png")
    for url in (image.get_absolute_url(), "/api/v1/images/"):
        seen = ["roe.png" in as_user(user).get(url).text for user in (radiologist, admin)]
        assert seen == [False, True]
    assert b"".join(as_user(admin).get(reverse("original", args=[image.pk]))) == DATA


def test_closed_collection_opens_to_its_groups_only(empty, radiologist, admin, as_user):
    image, ward = add_file(empty, DATA), Group.objects.create(name="ward")
    Collection.objects.update(open=False)
    empty.groups.add(ward)
    client = as_user(radiologist)
    assert (statuses(client, image), statuses(as_user(admin), image)) == ({404}, {200})
    assert client.get("/api/v1/collections/").json()["results"] == []
    for url in ("/archive/", "/api/v1/images/", "/api/v1/categories/", "/review/"):
        assert client.get(url, {"collection": "default"}).status_code == 404
    radiologist.groups.add(ward)
    assert statuses(client, image) == {200}


def test_held_image_is_hidden_until_it_is_released(empty, radiologist, admin, as_user):
    image, client = add_file(empty, DATA, held=True), as_user(radiologist)
    assert statuses(client, image) == {404}
    assert not client.get("/archive/", {"show": "held"}).context["cards"]
    as_user(admin).post(reverse("image-hold", args=[image.pk]), {"held": "false"})
    assert statuses(client, image) == {200}


@pytest.mark.parametrize("through", ["page", "api"])
def test_files_go_with_the_last_image_that_uses_them(through, empty, admin, as_user):
    copies = [add_file(home, DATA) for home in (empty, Collection.objects.create(name="other"))]
    names = files.original_name(copies[0].checksum), files.thumbnail_name(copies[0].digest)
    for image, left in zip(copies, (True, False), strict=True):
        if through == "page":
            as_user(admin).post(reverse("image-delete", args=[image.pk]))
        else:
            as_user(admin).delete(reverse("api-image-detail", args=[image.pk]))
        assert [default_storage.exists(name) for name in names] == [left, left]
    assert not Image.objects.exists()
