import io
from html import unescape
from re import findall

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from PIL import Image as Pillow

from retrieval.archive.images import delete_images
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import Collection
from retrieval.evaluation.exports import NAMES
from retrieval.evaluation.models import Run
from retrieval.jobs.runner import run_now
from tests.archive_fixtures import add_file, fill, phantom_file


def text(response):
    assert response.status_code == 200
    return b"".join(response).decode()


def ids(client, run, query):
    found = client.get(f"/api/v1/runs/{run.pk}/samples/?{query}").json()
    return [sample["id"] for sample in found["results"]]


def test_the_form_starts_a_run_that_shows_progress_and_then_its_report(images, as_user, developer):
    client = as_user(developer)
    form = {"collection": "default", "level": "region", "leave_out": "patient"}
    assert "k is not a parameter" in text(client.post("/evaluation/", form | {"set": "k=3"}))
    address = client.post("/evaluation/", form | {"set": "classifier=knn k=3"}).url
    assert "<progress" in text(client.get(address))
    run_now(Run.objects.get().job)
    assert "2 classes, 0.0 % wrong" in text(client.get(address))
    assert "icons (classifier=knn, k=3)" in text(client.get("/evaluation/"))


def test_the_api_starts_reads_and_deletes_a_run(images, api, developer, admin):
    client = api(developer)
    assert "no split named x" in client.post("/api/v1/runs/", {"split": "x"}).json()["detail"]
    started = api(admin).post("/api/v1/runs/", {"set": ["size=16"]}, format="json")
    address = f"/api/v1/runs/{started.json()['id']}/"
    assert (started.status_code, client.get(f"{address}report/").status_code) == (202, 400)
    run_now(Run.objects.get().job)
    assert client.get(address).json()["figures"]["samples"] == 24
    assert [user.delete(address).status_code for user in (client, api(admin))] == [403, 204]


def test_the_matrix_folds_and_each_cell_opens_its_samples(run, api, developer):
    client, address = api(developer), f"/evaluation/{run.pk}/"
    for fold in ("label", "region", "anatomy-1"):
        cells = client.get(f"/api/v1/runs/{run.pk}/report/?fold={fold}").json()["confusion"]
        page = text(client.get(f"{address}?fold={fold}"))
        links = findall(r'<a class="(?:right|wrong)" href="(.*?)"', page)
        opened = [text(client.get(unescape(link))).count('class="sample"') for link in links]
        assert opened == [cell["samples"] for cell in cells]
    assert [tuple(cell.values()) for cell in cells] == [
        ("2", "2", 12),
        ("2", "5", 1),
        ("5", "5", 11),
    ]
    assert client.get(f"{address}?fold=nope").status_code == 400


def test_queries_do_not_grow_with_the_samples(run, as_user, admin):
    counts, client = [], as_user(admin)
    client.get(f"/evaluation/{run.pk}/samples/?only=suspects")  # What a process keeps is read once.
    for query in ("only=suspects", ""):
        with CaptureQueriesContext(connection) as queries:
            client.get(f"/evaluation/{run.pk}/samples/?{query}")
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_likely_wrong_label_is_corrected_and_restored(run, mislabelled, as_user, admin, irma):
    client, pk = as_user(admin), mislabelled.pk
    assert ids(client, run, "only=suspects") == [pk]
    before, code = labels_of([pk])[pk], phantom_file("chest", 0)[1]
    address = f"/evaluation/{run.pk}/samples/{pk}/label/"
    assert f'value="{code}"' in text(client.get(f"/evaluation/{run.pk}/samples/?only=suspects"))
    assert "Corrected to chest" in text(client.post(address, {"label": code}))
    assert labels_of([pk])[pk] == [Given(code, "confirmed")]

    later = irma("evaluate")
    assert later["samples"] == 23
    assert "Not scored: 1 image whose label was corrected" in later["caveats"][0]
    assert irma("evaluate", "--sources", "imported,confirmed")["samples"] == 24

    address = f"/api/v1/runs/{run.pk}/labels/{pk}/"
    assert client.put(address, {"category": "invented"}, "application/json").status_code == 400
    assert [client.delete(address).status_code for _ in range(2)] == [204, 400]
    assert labels_of([pk])[pk] == before
    *_, correction, _ = mislabelled.edits.order_by("pk")
    assert correction.edit.undone


def test_a_recompressed_copy_is_a_near_duplicate(images, empty, irma, api, developer):
    data, code = phantom_file("skull", 3)
    copy = io.BytesIO()
    Pillow.open(io.BytesIO(data)).save(copy, "jpeg", quality=80)
    twin = add_file(empty, copy.getvalue(), [code])
    [found] = ids(api(developer), Run(pk=irma("evaluate")["id"]), "only=duplicates")
    assert found in (twin.pk, images[15].pk)


def test_two_runs_show_the_samples_that_changed(run, mislabelled, empty, irma, api, developer):
    set_labels(empty, {mislabelled.pk: [Given(phantom_file("chest", 0)[1])]})
    other, client = irma("evaluate")["id"], api(developer)
    changed = client.get(f"/api/v1/runs/{run.pk}/compare/{other}/").json()
    assert mislabelled.pk in changed["gained"]
    page = text(client.get(f"/evaluation/compare/?run={other}&run={run.pk}"))
    assert "could be chance" in page
    assert f"/archive/{mislabelled.pk}/" in page
    coarse = irma("evaluate", "--level", "region")["id"]
    assert "level" in client.get(f"/api/v1/runs/{run.pk}/compare/{coarse}/").json()["detail"]


def test_only_admins_see_file_names(run, api, developer, admin):
    pages = [f"/evaluation/{run.pk}/samples/", f"/api/v1/runs/{run.pk}/samples/"]
    exports = [f"/api/v1/runs/{run.pk}/export/{name}/" for name in NAMES]
    for user, expected in ((developer, 0), (admin, 4)):
        client = api(user)
        assert sum("chest-0" in text(client.get(url)) for url in pages + exports) == expected


@pytest.mark.parametrize("closed", ["default", "other"])
def test_a_closed_collection_hides_its_runs_and_matrices(empty, irma, api, developer, closed):
    fill(empty, range(1))
    fill(Collection.objects.create(name="other"), range(2, 3))
    pk = irma("evaluate", "--test-collection", "other", "--experiment", "clef-baseline")["id"]
    matrix, client = irma("matrices")[0]["id"], api(developer)
    assert "idm(pad(" in text(client.get("/evaluation/matrices/"))
    Collection.objects.filter(name=closed).update(open=False)
    assert [client.get(f"/api/v1/{path}/").json()["count"] for path in ("runs", "matrices")] == [
        0,
        0,
    ]
    for path in (f"{pk}/", f"{pk}/samples/", f"{pk}/export/samples.csv", f"matrices/{matrix}.npz"):
        assert client.get(f"/evaluation/{path}").status_code == 404
    assert client.post("/api/v1/runs/", {"test_collection": "other"}).status_code == 400


def test_labels_stay_text(empty, irma, api, developer):
    for seed in range(2):
        add_file(empty, phantom_file("chest", seed)[0], ["=1+1 <script>"])
    address, client = f"/evaluation/{irma('evaluate')['id']}/", api(developer)
    for path in ("", "samples/", "export/report.html"):
        assert "=1+1 &lt;script&gt;" in text(client.get(address + path))
        assert "1 <script>" not in text(client.get(address + path))
    assert "\"'=1+1" in text(client.get(f"{address}export/classes.csv"))


def test_a_run_opens_after_all_its_images_are_deleted(run, images, empty, api, developer):
    delete_images(empty, [image.pk for image in images])
    client, address = api(developer), f"/evaluation/{run.pk}/"
    assert "taken out of the figures: 24 samples" in text(client.get(address))
    for query in ("true=x", "only=suspects", "only=duplicates", "bin=9"):
        assert "There are none" in text(client.get(f"{address}samples/?{query}"))
