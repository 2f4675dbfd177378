"""Imports follow their collection, whatever it is called."""

import io

import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command

from retrieval.archive.images import delete_collection
from retrieval.archive.models import Collection
from retrieval.ingest import jobs
from retrieval.ingest.models import Import
from retrieval.jobs import runner
from retrieval.jobs.handlers import COLLECTION_DELETED
from retrieval.jobs.models import Job
from tests.ingest.archives import folder_of, png

API = "/api/v1/imports/"
FILES = {"1.png": png(1), "labels.csv": "image,label,patient\n1,hand,7\n"}


@pytest.fixture
def source(settings, tmp_path):
    settings.IRMA_IMPORT_ROOTS = [tmp_path]
    return folder_of(tmp_path / "scans", FILES)


@pytest.fixture
def ward(db):
    return Collection.objects.create(name="ward", open=False)


def rename(old, new):
    Collection.objects.filter(name=old).update(name=new)


def sizes():
    return {each.name: each.images.count() for each in Collection.objects.all()}


def preview(client, **more):
    given = {"folder": "scans", "collection": "ward", "dry_run": True} | more
    return f"{API}{client.post(API, given).json()['id']}/"


@pytest.mark.parametrize("reused", [False, True])
def test_a_preview_follows_a_renamed_collection(ward, source, admin, api, reused):
    url = preview(client := api(admin))
    rename("ward", "ward-3")
    if reused:
        Collection.objects.create(name="ward")
    assert client.patch(url, {"split": "test"}).json()["collection"] == "ward-3"
    assert "ward-3" in client.get("/imports/").text
    assert client.post(f"{url}start/").json()["job"]["title"] == "Importing into ward-3"
    runner.finish(Import.objects.get().job)
    assert sizes() == {"ward-3": 1} | ({"ward": 0} if reused else {})


def test_a_preview_of_a_deleted_collection_does_not_start(ward, source, admin, api):
    url = preview(client := api(admin))
    ward.delete()
    assert "has been deleted" in client.post(f"{url}start/").json()["detail"]
    assert sizes() == {}


def test_a_stopped_import_follows_the_collection_that_it_made(source, admin, api, monkeypatch):
    Group.objects.create(name="staff")
    preview(api(admin), groups=["staff"], dry_run=False)
    job = Import.objects.get().job

    def cancel(*_):
        raise runner.Cancelled

    with monkeypatch.context() as patch:
        patch.setattr("retrieval.ingest.jobs._read", cancel)
        assert runner.run_now(job).state == "cancelled"
    rename("ward", "ward-3")
    Group.objects.update(name="radiology")
    runner.finish(runner.resume(job))
    assert sizes() == {"ward-3": 1}


def test_a_command_shows_outsiders_nothing(run_import, radiologist, developer, as_user):
    radiologist.groups.add(Group.objects.create(name="staff"))
    run_import(FILES, "--collection=ward", "--group=staff")
    url = Import.objects.get().job.get_absolute_url()
    assert "into ward" in as_user(radiologist).get(url).text
    assert as_user(developer).get(url).status_code == 404


def test_an_old_name_makes_no_open_collection(ward, source, run_import):
    run_import(source, "--collection=ward")
    rename("ward", "ward-3")
    with pytest.raises(CommandError, match="now called ward-3"):
        call_command("import_archive", source, "--collection=ward", stdout=io.StringIO())
    assert sizes() == {"ward-3": 1}


def test_the_issuer_is_named_in_the_command_the_api_and_the_form(
    source, admin, api, as_user, run_import
):
    def issuer():
        return Import.objects.first().options.issuer

    run_import(source, "--issuer", "St Luke")
    assert issuer() == "St Luke"
    url = preview(api(admin), issuer="North")
    assert issuer() == "North"
    api(admin).patch(url, {"issuer": ""})
    assert issuer() == ""
    page, client = Import.objects.first().get_absolute_url(), as_user(admin)
    assert 'name="issuer"' in client.get(page).text
    client.post(f"{page}options/", {"issuer": "South"})
    assert issuer() == "South"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("delete", "state"),
    [(delete_collection, "cancelled"), (Collection.delete, "failed")],
    ids=["it is told in time", "it stumbles"],
)
def test_an_import_whose_collection_is_deleted_says_so(source, monkeypatch, delete, state):
    def delete_after_reading(batches):
        for batch in batches:
            delete(Collection.objects.get(name="new"))
            yield batch

    monkeypatch.setattr(jobs, "paced", delete_after_reading)
    with pytest.raises(CommandError, match=COLLECTION_DELETED):
        call_command("import_archive", source, "--collection", "new")
    job = Job.objects.get(handler="import")
    assert (job.state, job.error) == (state, COLLECTION_DELETED)
    assert "new" not in sizes()


def test_deleting_a_collection_cancels_its_jobs(ward):
    arguments = {"collection": ward.pk}
    job = runner.submit("check-quality", arguments, title="Test", collection=ward, link="/quality/")
    delete_collection(ward)
    job.refresh_from_db()
    assert (job.state, job.link, job.error) == (Job.State.CANCELLED, "", COLLECTION_DELETED)
    assert runner.run_now(runner.resume(job)).error == COLLECTION_DELETED
