import pytest
from django.urls import reverse

from features.codes import Level
from retrieval.archive.categories import map_term
from retrieval.archive.changes import changing
from retrieval.archive.findings import Statement, insert_findings
from retrieval.archive.images import delete_images, set_held
from retrieval.archive.labels import Given, set_labels, set_predictions
from retrieval.archive.models import Category, Collection, Image
from retrieval.archive.tree import Memberships, tree_of
from retrieval.pipeline.roster import roster_of
from tests.archive_fixtures import add_file, phantom_file

LABELS = [["1121-120-421-700"], ["Hand/Left", "hand/right"], [" hand / left"], []]


@pytest.fixture
def images(empty):
    return [add_file(empty, phantom_file("limbs", n)[0], own).pk for n, own in enumerate(LABELS)]


def edit(client, key, **fields):
    category = Category.objects.get(key=key)
    url = reverse("admin:archive_category_change", args=[category.pk])
    return client.post(url, {"text": category.text} | fields)


def test_tree_joins_spellings_and_counts_an_image_once(images, radiologist, api):
    client = api(radiologist)
    nodes = client.get("/api/v1/categories/").json()["results"]
    assert [(node["category"], node["images"]) for node in nodes] == [
        *[("Hand", 2), ("Hand/Left", 2), ("hand/right", 1)],
        *[("limbs", 1), ("42", 1), ("1121-120-421-700", 1)],
    ]
    listed = client.get("/api/v1/images/", {"category": f"id:{nodes[0]['id']}"}).json()["results"]
    assert [image["id"] for image in listed] == images[1:3]


def test_predictions_count_where_they_add_up_to_a_half(empty, images):
    set_predictions(empty, {images[3]: {"hand/left": 0.4, "hand/right": 0.3}})
    tree = tree_of(Collection.objects.get())
    assert [images[3] in tree.find(text).images for text in ("hand", "hand/left")] == [True, False]


def test_admin_moves_and_renames_a_category(images, admin, as_user):
    client = as_user(admin)
    edit(client, "hand", parent=Category.objects.get(key="limbs").pk)
    assert len(tree_of(Collection.objects.get()).find("limbs").images) == 3
    edit(client, "hand/right", text="wrist")
    assert "wrist" in roster_of(Collection.objects.get()).labels(Level.LABEL).names


def test_admin_cannot_make_a_cycle_or_a_twin(images, admin, as_user):
    client, child = as_user(admin), Category.objects.get(key="hand/left")
    assert "below itself" in edit(client, "hand", parent=child.pk).text
    assert "such a category already" in edit(client, "hand/right", text="HAND/left").text


def test_admin_deletes_a_collection_with_its_images(empty, images, admin, as_user, data_folder):
    url = reverse("admin:archive_collection_delete", args=[empty.pk])
    as_user(admin).post(url, {"post": "yes"})
    assert not Image.objects.exists()
    assert not [path for path in (data_folder / "files").rglob("*") if path.is_file()]


def groups(members):
    return {group: members[group].tolist() for group in members.used}


def test_following_the_log_gives_what_reading_everything_does(collection):
    ids = list(collection.images.order_by("pk").values_list("pk", flat=True))

    def tag():
        with changing(collection) as touched:
            fracture, implant = Statement("fracture", True), Statement("implant", True)
            insert_findings(collection, {ids[5]: [fracture], ids[6]: [fracture, implant]})
            touched.update(ids[5:7])

    changes = [
        lambda: set_labels(collection, {ids[0]: [Given("new/kind")], ids[1]: [], ids[2]: []}),
        lambda: set_predictions(collection, {ids[1]: {"new/kind": 0.3, "new/other": 0.3}}),
        lambda: set_predictions(collection, {ids[1]: {"new/other": 0.9}}),
        tag,
        lambda: set_held(Image.objects.get(pk=ids[6]), True),
        lambda: delete_images(collection, [ids[0], ids[5]]),
        lambda: map_term(collection.categories.get(key="new/other"), "chest"),
        lambda: set_held(Image.objects.get(pk=ids[6]), False),
    ]
    before = groups(tree_of(collection).members)
    for change in changes:
        change()
        collection.refresh_from_db()
        after = groups(tree_of(collection).members)
        assert after == groups(Memberships.read(collection, None))
        assert after != before
        before = after
    assert tree_of(collection).findings == ["fracture", "implant"]
