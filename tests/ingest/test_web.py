import io
import os
import time
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from retrieval.accounts.models import AuditEntry
from retrieval.archive.models import Collection
from retrieval.ingest.models import Import
from retrieval.ingest.services import remove_abandoned
from retrieval.jobs import runner
from tests.ingest.archives import folder_of, png, stored, zipped

API = "/api/v1/imports/"
NEW = {"name": "ward", "access": "open"}
DOUBTFUL = "image,class,label\n1,hand,chest\n"


def archive(**more):
    files = {"1.png": png(1), "=<b>cut.png": png(2)[:99], **more}
    return SimpleUploadedFile("scans.zip", zipped(io.BytesIO(), files).getvalue())


def work():
    runner.run_now(Import.objects.first().job)


def test_pages_lead_from_upload_through_a_choice_to_the_report_and_undo(admin, as_user):
    client = as_user(admin)
    labels = SimpleUploadedFile("l.csv", DOUBTFUL.encode())
    page = client.post("/imports/", {"archive": archive(), "labels": labels, **NEW}).url
    assert "could be in column 2 (class) or 3 (label). Choose below." in client.get(page).text
    client.post(f"{page}start/")
    assert (Import.objects.get().job, Collection.objects.count()) == (None, 0)
    assert "chest" in client.post(f"{page}options/", {"role:l.csv:3": "label"}, follow=True).text
    assert "Cancel" in client.post(f"{page}start/", follow=True).text
    work()
    assert stored() == {"1.png": ["chest"]}
    assert not Import.objects.get().uploads.exists()
    assert "=&lt;b&gt;cut.png" in client.get(page).text
    assert '"\'=<b>cut.png","failed","The PNG' in b"".join(client.get(f"{page}report.csv")).decode()
    client.post(f"{page}undo/")
    work()
    assert "1 image removed" in client.get(page).text


def test_a_new_collection_needs_an_answer_to_who_sees_it(admin, as_user):
    client, group = as_user(admin), Group.objects.create(name="ward")
    assert (
        "at least one group" in client.post("/imports/", {"archive": archive(), "name": "x"}).text
    )
    client.post(
        "/imports/", {"archive": archive(), "name": "x", "access": "groups", "groups": group.pk}
    )
    assert Import.objects.get().options.groups == ["ward"]


def test_a_group_is_made_without_leaving_the_form(admin, as_user):
    form = {"archive": archive(), "name": "x", "access": "groups", "new_group": "Ward 3"}
    as_user(admin).post("/imports/", form)
    assert Import.objects.get().options.groups == [Group.objects.get().name] == ["Ward 3"]
    assert [entry.action for entry in AuditEntry.objects.order_by("pk")] == ["add", "import"]


def test_the_list_takes_as_many_queries_for_many_imports(admin, as_user, api):
    def queries():
        for _ in range(2):
            api(admin).post(API, {"archive": archive()})
        with CaptureQueriesContext(connection) as captured:
            assert client.get("/imports/").status_code == client.get(API).status_code == 200
        return len(captured)

    client = as_user(admin)
    assert queries() == queries()


def test_the_api_previews_adjusts_starts_reports_and_undoes(admin, api):
    client = api(admin)
    made = client.post(API, {"archive": archive(**{"labels.csv": DOUBTFUL}), "dry_run": True})
    url = f"{API}{made.json()['id']}/"
    assert made.status_code == 201
    assert len(client.post(f"{url}start/").json()["choices"]["label_column"]) == 2
    assert client.patch(url, {"label_column": "class"}).json()["preview"]["labelled"] == 1
    assert client.post(f"{url}start/").status_code == 202
    assert client.post(f"{url}undo/").status_code == client.delete(url).status_code == 400
    work()
    done = client.get(url).json()
    assert (done["stage"], done["counts"]["imported"], len(done["failed"])) == ("done", 1, 1)
    assert b"cut.png" in b"".join(client.get(f"{url}report/"))
    client.post(f"{url}undo/")
    work()
    assert (client.get(API).json()["results"][0]["stage"], stored()) == ("undone", {})


def test_an_upload_that_is_no_archive_is_refused_and_not_kept(admin, api, data_folder):
    response = api(admin).post(API, {"archive": SimpleUploadedFile("a.zip", b"text")})
    assert (response.status_code, list(data_folder.glob("imports/*"))) == (400, [])
    assert "not a folder, a ZIP or a tar" in response.json()["detail"]


@pytest.mark.parametrize(
    ("folder", "status"),
    [("in", 202), ("../out", 400), ("link", 400), ("{}/out", 400), ("no", 400)],
)
def test_only_server_folders_under_the_roots_are_read(
    admin, api, settings, tmp_path, folder, status
):
    folder_of(tmp_path, {"root/in/a.png": png(1), "out/a.png": png(2)})
    (tmp_path / "root" / "link").symlink_to(tmp_path / "out")
    settings.IRMA_IMPORT_ROOTS = [tmp_path / "root"]
    assert api(admin).post(API, {"folder": folder.format(tmp_path)}).status_code == status


def test_a_label_file_cannot_be_named_outside_the_archive(admin, api, tmp_path):
    client = api(admin)
    made = client.post(API, {"archive": archive(), "dry_run": True}).json()
    outside = folder_of(tmp_path, {"labels.csv": "1,chest"}) / "labels.csv"
    assert client.patch(f"{API}{made['id']}/", {"label_file": str(outside)}).status_code == 400


def test_abandoned_uploads_go_and_those_of_a_waiting_import_stay(admin, api, data_folder):
    for dry_run in True, False, False:
        api(admin).post(API, {"archive": archive(), "dry_run": dry_run})
    waiting, cancelled, _ = Import.objects.all()
    long_ago = timezone.now() - timedelta(days=2)
    runner.cancel(cancelled.job)
    type(cancelled.job).objects.filter(pk=cancelled.job_id).update(ended=long_ago)
    Import.objects.update(created=long_ago)
    for folder in data_folder.glob("imports/*"):
        os.utime(folder, (time.time(), long_ago.timestamp()))
    remove_abandoned()
    assert list(data_folder.glob("imports/*")) == [waiting.uploads]
