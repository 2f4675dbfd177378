"""The rows that a release stored inherit their access as new ones do."""

from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from retrieval.archive.models import Collection
from retrieval.evaluation.models import Upload
from retrieval.jobs.models import Job
from retrieval.pipeline.models import Experiment


def test_stored_jobs_and_runs_inherit_their_access(upgraded, api):
    other = api(User.objects.create_user("other", None, Role.DEVELOPER))
    insider, owner = (api(User.objects.get(username=n)) for n in ("radiologist", "developer"))

    def titles(client):
        answers = [client.get(f"/api/v1/jobs/{job.pk}/") for job in Job.objects.all()]
        return {answer.json()["title"] for answer in answers if answer.status_code == 200}

    assert titles(insider) - titles(other) >= {"Importing into ward"}
    assert "Importing into default" in titles(other)
    assert not [title for title in titles(other) if "ward" in title or "mine" in title]

    paths = f"runs/{upgraded.facts['run']['id']}/", f"matrices/{Upload.objects.get().matrix_id}/"

    def statuses(client):
        answers = [client.get(f"/api/v1/{path}") for path in paths]
        for answer in answers:
            answer.getvalue()  # This closes a download.
        return {answer.status_code for answer in answers}

    assert (statuses(owner), statuses(other)) == ({200}, {404})
    Experiment.objects.update(published=True)
    assert statuses(other) == {200}
    Collection.objects.update(open=False)
    assert (titles(other), titles(owner)) == (set(), set())
