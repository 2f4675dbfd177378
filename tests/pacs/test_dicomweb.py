import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import pytest
from django.core.management import call_command
from django.db import connection

from retrieval.archive.models import Collection, Image
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pacs import pull
from retrieval.pacs.client import Pacs
from retrieval.pacs.configuration import Server, named
from retrieval.pacs.inlet import Inlet
from retrieval.pacs.pull import AHEAD, PATIENCE
from retrieval.pacs.services import arrivals, overview, start_search
from tests.ingest.archives import dcm
from tests.pacs.peers import PASSWORD, fetch
from tests.server import wait_until


def test_all_pages_are_imported_and_only_news_are_fetched_later(archive):
    archive.files = [dcm(seed) for seed in range(5)]
    archive.facts = {n: {"StudyDate": f"2020030{n + 1}"} for n in range(6)}
    assert fetch().result == {"found": 5, "imported": 5}
    archive.files.append(dcm(5))
    call_command(
        "import_dicomweb", "main", "--since=2020-02-01", "--json", stdout=(out := io.StringIO())
    )
    assert json.loads(out.getvalue()) == {
        "found": 6,
        "imported": 1,
        "duplicate": 0,
        "skipped": 0,
        "failed": 0,
    }
    assert archive.fetched == list(range(6))
    assert archive.searches[-1]["StudyDate"] == "20200201-"


def test_batch_is_not_fetched_again_if_the_job_ends_just_after_its_commit(archive, monkeypatch):
    archive.files, store = [dcm(0), dcm(1)], Inlet._store

    def store_and_end(*arguments):
        store(*arguments)
        raise runner.Cancelled

    with monkeypatch.context() as patch:
        patch.setattr(Inlet, "_store", store_and_end)
        fetch()
    assert Image.objects.count() == 2
    assert (fetch().result, archive.fetched) == ({"found": 2}, [0, 1])


def test_import_that_the_server_broke_off_is_resumed(archive, monkeypatch):
    monkeypatch.setattr("retrieval.ingest.reader.BATCH", {"files": 1, "size": 1})
    monkeypatch.setattr("retrieval.ingest.reader.cores", lambda: 1)
    archive.files = [404, *(dcm(seed) for seed in range(1, 6)), 502]
    job = fetch()
    stored = Image.objects.count()
    assert (job.state, overview()[0].state, stored > 0) == ("failed", "failing", True)
    archive.files[6], archive.fetched = dcm(6), []
    job = runner.run_now(runner.resume(job))
    assert job.result == {"found": 7, "imported": 6, "failed": 1}
    assert (archive.fetched, overview()[0].state) == (list(range(stored + 1, 7)), "ready")


def test_fetching_runs_ahead_of_storing_within_bounds_and_ends_with_the_job(archive):
    archive.files = [dcm(0)] * (AHEAD + 5)
    job = start_search(None, "main")
    run = runner.Run(Job.objects.filter(pk=job.pk))
    with closing(pull.Fetcher(run, named(Server, "main"), {}, ["CR"], ["CR"]).files()) as files:
        next(files)
        wait_until(lambda: len(archive.fetched) > AHEAD)
    assert archive.fetched == list(range(1 + AHEAD))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pull")]


def test_bad_instances_fail_alone_and_are_tried_by_the_next_import(archive, settings):
    settings.IRMA_MAX_UPLOAD_BYTES = 5000
    archive.files = [500, dcm(1) + bytes(20_000), dcm(2)[:-500], dcm(3)]
    assert fetch().result == {"found": 4, "imported": 1, "failed": 3}
    assert "IRMA_MAX_UPLOAD_BYTES" in arrivals(failed=True)[1].entry.note
    archive.files[0] = dcm(0)
    assert fetch().result == {"found": 4, "imported": 1, "failed": 2}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"password": "changed"}, "401. Check its credentials"),
        ({"busy": ["86400"]}, "busy"),
        ({"files": [302]}, "redirects"),
    ],
)
def test_faults_of_the_server_stop_the_job_with_their_cause(archive, fault, reason):
    vars(archive).update({"files": [dcm(1)]} | fault)
    assert reason in fetch().error
    assert len(archive.fetched) <= 1


def test_only_a_configured_server_can_be_asked(archive, admin, api, as_user):
    client, url = api(admin), "/api/v1/pacs/imports/"
    backwards = {"server": "main", "since": "2021-01-01", "until": "2020-01-01"}
    assert client.post(url, {"server": archive.url}).status_code == 400
    assert client.post(url, backwards).json() == {"until": ["The last day is before the first."]}
    job = client.post(url, {"server": "main"}).json()
    page = as_user(admin).post("/pacs/", {"server": "main"}, follow=True).text
    assert page.count('class="job"') == 1
    assert f'id="job-{job["id"]}"' in page


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(403, "403"), (413, "413"), ("with length", "broke off"), ("without length", "broke off")],
)
def test_instance_that_is_refused_or_cut_fails_alone(archive, fault, reason):
    archive.files = [dcm(seed) for seed in range(6)]
    if isinstance(fault, int):
        archive.files[2] = fault
    else:
        archive.cut[2] = fault
    assert fetch().result == {"found": 6, "imported": 5, "failed": 1}
    assert reason in arrivals(failed=True).get().entry.note
    archive.files[2], archive.cut = dcm(2), {}
    assert fetch().result == {"found": 6, "imported": 1}


def test_instance_without_an_answer_holds_up_no_other_and_an_absent_server_is_left(archive):
    archive.files = [dcm(0), 502, dcm(2), *[502] * 9]
    assert "502" in fetch().error
    assert (Image.objects.count(), archive.fetched) == (2, list(range(3 + PATIENCE)))


def test_instance_is_fetched_again_after_each_correction(archive):
    archive.files = [dcm(0), dcm(1)]
    fetch()
    for patient in "Q", "Q", "P":
        archive.facts[1] = {"PatientID": patient}
        fetch()
    assert archive.fetched == [0, 1, 1, 1]


@pytest.mark.parametrize(
    "fault", [{"absent": {"instances"}}, {"absent": {"series", "studies"}, "pages": False}]
)
def test_server_without_some_searches_or_without_pages_gives_all(archive, fault):
    vars(archive).update(fault, files=[dcm(seed) for seed in range(5)])
    archive.facts = {n: {"StudyDate": f"2020030{n + 1}"} for n in range(5)}
    assert fetch().result == {"found": 5, "imported": 5}
    assert sorted(archive.fetched) == list(range(5))


def test_what_was_skipped_is_not_fetched_again_until_the_collection_takes_it(archive):
    archive.files = [dcm(0, ImageType=["DERIVED", "SCREEN SAVE"]), dcm(1, Modality="CT")]
    archive.facts[1] = {"Modality": "CT"}
    for modality in "CR", "CT", "CR", "CT":
        fetch(modality=modality)
    assert archive.fetched == [0, 1]
    Collection.objects.update(modalities=["CR", "CT"])
    assert fetch().result == {"found": 2, "imported": 1}


def test_retry_after_is_honoured(archive, monkeypatch):
    monkeypatch.setattr(Pacs, "_sleep", lambda _, seconds: waits.append(seconds))
    waits, archive.files = [], [dcm(0)]
    archive.busy = ["17", "Wed, 21 Oct 2015 07:28:00 GMT", "soon"]
    assert fetch().result == {"found": 1, "imported": 1}
    assert waits == [17, 0, 4]


@pytest.mark.parametrize("hangs", [True, False])
def test_job_is_cancelled_while_the_server_hangs_or_has_it_wait(archive, hangs):
    def run():
        runner.run_now(job)
        connection.close()

    archive.awake.clear() if hangs else archive.busy.append("3000")
    job = start_search(None, "main")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(run)
        archive.asked.wait()
        runner.cancel(job)
        running.result(60)
    job.refresh_from_db()
    assert job.state == "cancelled"


def test_page_tests_the_connection_and_keeps_nothing(archive, admin, as_user):
    def test(server="main"):
        return as_user(admin).post("/pacs/test/", {"server": server}).text

    assert "lists no image" in test()
    archive.files = [dcm(0)]
    assert "can fetch images" in test()
    archive.files = [403]
    assert "can connect and search. The server answered 403" in test()
    archive.password = "changed"
    assert "Check its credentials" in test()
    assert overview()[0].state == "failing"
    archive.password, archive.files = PASSWORD, []
    assert ">ready<" in test()
    assert (overview()[0].state, overview()[0].problem) == ("ready", "")
    assert "no such server" in test(archive.url)
    assert not Image.objects.exists()


def test_import_whose_collection_is_deleted_says_so(archive):
    def fetch_and_delete(*arguments):
        monkeypatch.undo()
        Collection.objects.all().delete()
        return pull._fetch(*arguments)

    archive.files, archive.facts = [dcm(0)], {0: {"StudyDate": "20200101"}}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(pull, "_fetch", fetch_and_delete)
        job = fetch(since=date(2000, 1, 1), modality="CR")
    assert job.title == "Importing from main into pacs, CR, since 2000-01-01"
    assert job.error.startswith("Its collection was deleted.")
