import io

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from features.codes import describe
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import Collection, Edit, Image
from retrieval.review.models import Proposal
from tests.archive_fixtures import add_file, phantom_file
from tests.ingest.archives import folder_of

API = "/api/v1"


def label(client, labels):
    return client.post(f"{API}/labels/", {"labels": labels}, "json")


def queue(client):
    return [image["id"] for image in client.get(f"{API}/review/").json()["results"]]


def texts(pk):
    return [given.text for given in labels_of([pk])[pk]]


def test_queue_has_the_least_certain_first_and_an_undo_refills_it(unlabelled, admin, api):
    client, before = api(admin), labels_of(unlabelled)
    order = queue(client)
    assert order == sorted(unlabelled, key=lambda pk: (before[pk][0].likelihood, pk))
    change = label(client, {order[0]: ["Hand | wrist"], order[1]: ["hand"]}).json()["change"]
    assert (queue(client), texts(order[0])) == (order[2:], ["Hand", "wrist"])

    label(client, {order[1]: ["foot"]})
    undoing = client.post(f"{API}/label-changes/{change}/undo/").json()
    assert (undoing["author"], [entry["image"] for entry in undoing["images"]]) == (
        "admin",
        order[:1],
    )
    assert labels_of(unlabelled)[order[0]] == before[order[0]]
    assert (queue(client), texts(order[1])) == ([order[0], *order[2:]], ["foot"])
    assert client.post(f"{API}/label-changes/{change}/undo/").status_code == 400


def test_proposal_waits_for_an_admin(unlabelled, radiologist, developer, admin, api, as_user):
    pk = min(unlabelled)
    answer = label(api(radiologist), {pk: ["hand"]})
    [proposal] = answer.json()["proposals"]
    assert (answer.status_code, "hand" in texts(pk)) == (202, False)
    assert (pk in queue(api(radiologist)), pk in queue(api(admin))) == (False, True)
    assert api(developer).delete(f"{API}/proposals/{proposal['id']}/").status_code == 404
    accept = {"accept": proposal["id"]}
    assert as_user(radiologist).post("/review/proposals/", accept).status_code == 403

    assert "hand" in as_user(admin).get("/review/proposals/").text
    as_user(admin).post("/review/proposals/", accept)
    assert (texts(pk), Proposal.objects.count()) == (["hand"], 0)
    assert "admin (proposed by radiologist)" in as_user(admin).get("/review/changes/").text
    assert as_user(radiologist).post("/review/", {"undo": Edit.objects.get().pk}).status_code == 403


def test_labels_are_edited_on_the_images_page(empty, admin, as_user):
    pk, client = add_file(empty, phantom_file("chest", 0)[0], ["hand"]).pk, as_user(admin)
    page = f"/archive/{pk}/labels/"
    client.post(page, {"image": pk, f"labels-{pk}": "<i>chest</i>"})
    assert "hand →</span> &lt;i&gt;chest" in client.get(page).text
    client.post(page, {"undo": Edit.objects.get().pk})
    assert labels_of([pk])[pk] == [Given("hand")]


@pytest.mark.parametrize(
    "labels", [{}, {"x": ["a"]}, {"0": ["a"]}, {"PK": ["a" * 201]}, {"PK": "a"}, {"HELD": ["a"]}]
)
def test_bad_labels_change_nothing(empty, radiologist, api, labels):
    ids = {
        name: add_file(empty, phantom_file("chest", seed)[0], held=bool(seed)).pk
        for seed, name in enumerate(["PK", "HELD"])
    }
    answer = label(api(radiologist), {ids.get(key, key): value for key, value in labels.items()})
    assert (answer.status_code, Proposal.objects.count()) == (400, 0)


def test_exported_labels_import_again(empty, admin, api, tmp_path):
    paths = {
        "a/1.png": ["hand, left", "wrist"],
        "b/1.png": ["Schädel"],
        "-2.png": ["-ve", "+ve"],
        "4.png": ["'=x"],
        "3.png": [],
    }
    files = {path: phantom_file("chest", seed)[0] for seed, path in enumerate(paths)}
    images = [add_file(empty, files[path], labels, path) for path, labels in paths.items()]
    set_labels(empty, {images[-1].pk: [Given("hand", "predicted", 0.9)]})
    exported = b"".join(api(admin).get(f"{API}/labels.csv"))
    call_command("export_labels", stdout=(printed := io.StringIO(newline="")))
    assert printed.getvalue().encode() == exported

    source = folder_of(tmp_path, files | {"labels.csv": exported})
    call_command("import_archive", source, "--collection", "again")
    again = Collection.objects.get(name="again").images.all()
    assert {image.path: texts(image.pk) for image in again} == paths


@pytest.mark.parametrize("page", ["", "proposals/", "changes/", "terms/"])
def test_queries_do_not_grow_with_a_page(collection, unlabelled, page, admin, as_user):
    def count(images):
        for image in images:
            set_labels(collection, {image.pk: [Given(f"term {image.pk}")]}, admin)
            Proposal.objects.create(image=image, author=admin, value=["hand"])
        with CaptureQueriesContext(connection) as queries:
            assert client.get(f"/review/{page}").status_code == 200
        return len(queries)

    client, images = as_user(admin), list(Image.objects.order_by("pk"))
    assert count(images[:1]) >= count(images[1:6])


def test_change_of_a_deleted_image_says_so_and_offers_no_undo(empty, admin, as_user):
    pk, client = add_file(empty, phantom_file("chest", 0)[0], ["hand"]).pk, as_user(admin)
    client.post(f"/archive/{pk}/labels/", {"image": pk, f"labels-{pk}": "chest"})
    assert 'name="undo"' in client.get("/review/changes/").text
    client.post(f"/archive/{pk}/delete/")
    page = client.get("/review/changes/").text
    assert ("Its images have been deleted." in page, 'name="undo"' in page) == (True, False)


def test_a_codes_name_in_words_means_that_code(empty, admin, as_user):
    rare, usual = "1121-127-500-000", "1123-127-500-000"
    labels = [rare], [usual], [usual], []
    *_, pk = (add_file(empty, phantom_file("chest", n)[0], own).pk for n, own in enumerate(labels))
    before, typed = empty.categories.count(), f"{describe(usual).upper()} | {usual}"
    as_user(admin).post(f"/archive/{pk}/labels/", {"image": pk, f"labels-{pk}": typed})
    assert (texts(pk), empty.categories.count()) == ([usual], before)


def test_a_stale_tab_shows_the_newer_correction_first(unlabelled, admin, as_user):
    pk, client = min(unlabelled), as_user(admin)
    form = {"image": pk, f"labels-{pk}": "chest", "seen": client.get("/review/").context["seen"]}
    client.post("/review/", form | {f"labels-{pk}": "hand"})
    asked = client.post("/review/", form)
    assert f"Image {pk} is now “hand”, and would become “chest”." in asked.text
    assert (asked.status_code, texts(pk)) == (409, ["hand"])
    client.post("/review/", form | {"seen": asked.context["details"]["seen"]})
    assert texts(pk) == ["chest"]
