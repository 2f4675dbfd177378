from datetime import timedelta

import pytest
from django.contrib.auth.models import Group

from retrieval.accounts.roles import Role
from retrieval.archive.models import Collection
from retrieval.jobs import runner
from retrieval.jobs.models import Job


def submit(owner=None, title="Test"):
    collection, _ = Collection.objects.get_or_create(name="ward")
    handler = "test-refuse"
    return runner.submit(handler, {}, title=title, owner=owner, collection=collection)


@pytest.mark.parametrize("prefix", ["", "/api/v1"])
def test_a_job_is_seen_only_with_its_collection(radiologist, developer, admin, as_user, prefix):
    def sees(user, job):
        return {200: True, 404: False}[as_user(user).get(f"{prefix}/jobs/{job.pk}/").status_code]

    nobodys, own = submit(), submit(developer, "Secret")
    loose = runner.submit("test-refuse", {}, title="Without a collection")
    assert sees(developer, nobodys)
    Collection.objects.update(open=False)
    radiologist.groups.add(group := Group.objects.create(name="ward"))
    Collection.objects.get().groups.add(group)
    jobs = nobodys, own, loose
    assert [sees(developer, job) for job in jobs] == [False, False, False]
    assert [sees(radiologist, job) for job in jobs] == [True, False, False]
    assert [sees(admin, job) for job in jobs] == [True, True, True]
    assert "Secret" not in as_user(developer).get(f"{prefix}/jobs/").text
    Collection.objects.get().delete()
    assert not sees(radiologist, nobodys)


def test_users_list_their_own_jobs_and_admins_all(radiologist, developer, admin, api):
    mine, other, nobodys = submit(radiologist), submit(developer), submit()

    def listed(user):
        return [job["id"] for job in api(user).get("/api/v1/jobs/").json()["results"]]

    assert listed(radiologist) == [mine.pk]
    assert listed(admin) == [nobodys.pk, other.pk, mine.pk]


@pytest.mark.parametrize("prefix", ["", "/api/v1"])
def test_only_owner_or_admin_cancels_and_resumes(radiologist, developer, admin, as_user, prefix):
    job, nobodys = submit(radiologist), submit()
    url = f"{prefix}/jobs/{job.pk}/"
    assert as_user(developer).get(url).status_code == 404
    assert as_user(developer).post(url + "cancel/").status_code == 404
    assert as_user(developer).post(f"{prefix}/jobs/{nobodys.pk}/cancel/").status_code == 403
    as_user(radiologist).post(url + "cancel/")
    job.refresh_from_db()
    assert job.state == "cancelled"
    as_user(admin).post(url + "resume/")
    job.refresh_from_db()
    assert job.state == "queued"


@pytest.mark.parametrize("prefix", ["", "/api/v1"])
def test_watchers_do_not_see_an_error_that_may_name_a_file(developer, admin, api, prefix):
    for owner, watcher in (None, api(developer)), (admin, api(admin, Role.RADIOLOGIST)):
        url = f"{prefix}/jobs/{runner.run_now(submit(owner)).pk}/"
        assert "failed" in watcher.get(url).text
        assert "Doe_Jane" not in watcher.get(url).text
        assert "Doe_Jane" in api(admin).get(url).text


def test_progress_polls_until_the_end_and_then_reloads(radiologist, as_user):
    job, client = submit(title="<b>"), as_user(radiologist)
    url = f"/jobs/{job.pk}/progress/"
    assert "every 1s" in client.get(url).text
    assert "<b>" not in client.get(url).text
    runner.run_now(job)
    assert client.get(url)["HX-Refresh"] == "true"
    assert "every 1s" not in client.get(job.get_absolute_url()).text


def test_list_takes_the_same_queries_however_long(admin, as_user, django_assert_num_queries):
    client = as_user(admin)
    for _ in range(60):
        submit(admin)
    with django_assert_num_queries(4):
        assert "Page 1 of 2" in client.get("/jobs/").text


def test_a_finished_job_says_what_it_did(admin, as_user):
    job = submit(admin)
    result = {"imported": 1200, "duplicates": 1, "failures": 0, "failed": [{"id": 3}], "run": 4}
    last = {"stage": "Fitting", "done": 5, "total": 6, "ended": job.created + timedelta(minutes=3)}
    Job.objects.update(state="done", result=result, **last)
    for url in "/jobs/", job.get_absolute_url():
        text = as_user(admin).get(url).text
        assert "1,200 images imported, 1 already there; it took 3 min" in text
        assert "Fitting" not in text
