"""What comes of a private experiment is seen only by those who see the experiment."""

import pytest
from django.urls import reverse

from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from retrieval.archive.models import Collection, Image
from retrieval.evaluation.models import Optimisation, Run
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pipeline.models import Experiment, Feature, Fit, ResultMatrix
from tests.workbench.helpers import PCA, irma, save

API = "/api/v1/"
#: No built-in experiment scales to this size.
SECRET, SIZE = PCA | {"icon": PCA["icon"] | {"size": 23}}, "23x23"


@pytest.fixture
def other(db):
    return User.objects.create_user("other", None, Role.DEVELOPER)


@pytest.fixture
def secret(collection, developer, monkeypatch):
    monkeypatch.setattr("features.evaluation.evaluator.FOLDS", 2)
    return save("secret", SECRET, developer)


def started(client, path, **given):
    answer = client.post(f"{API}{path}/", given, format="json").json()
    runner.finish(Job.objects.get(pk=answer["job"]["id"]))
    return answer["id"]


def test_nothing_of_it_is_shown_until_it_is_published(secret, developer, other, api):
    owner, outsider, image = api(developer), api(other), Image.objects.earliest("pk").pk
    irma("run_experiment", "secret")
    run = started(owner, "runs", experiment="secret", keep_matrix=True)
    kept = ResultMatrix.objects.get(context=None).pk
    study = started(owner, "optimisations", experiment="secret", grid=["components=2,3"])
    commanded = irma("evaluate", "--experiment=secret")["id"]
    fit = Fit.objects.filter(context__name__contains=SIZE).earliest("pk").pk
    feature = Feature.objects.filter(context__name__contains=SIZE).earliest("pk").pk
    own = [f"runs/{run}/", f"runs/{run}/report/", f"runs/{commanded}/", f"matrices/{kept}/"]
    own += [f"optimisations/{study}/", f"features/fits/{fit}/", f"features/{feature}/"]
    own += [f"matrices/{pk}/" for pk in ResultMatrix.objects.values_list("pk", flat=True)]
    lists = [*map(reverse, ["runs", "optimisations", "matrices", "feature-browser"])]
    lists += [f"{reverse('archive')}?context="]
    lists += [f"{API}{name}/" for name in ("runs", "optimisations", "matrices")]
    lists += [f"{API}features/contexts/", f"{API}features/images/{image}/"]

    def opens(client):
        answers = [client.get(API + path) for path in own]
        for answer in answers:
            answer.getvalue()  # This closes a download.
        return {answer.status_code for answer in answers}

    def telling(client):
        pages = {path: client.get(path) for path in lists}
        assert {path for path, page in pages.items() if page.status_code != 200} == set()
        return [path for path, page in pages.items() if SIZE in page.text or "secret" in page.text]

    assert (opens(owner), telling(owner)) == ({200}, lists)
    assert (opens(outsider), telling(outsider)) == ({404}, [])
    assert outsider.post(f"{API}optimisations/{study}/save/", {"name": "x"}).status_code == 404
    assert outsider.get(Run.objects.get(pk=commanded).job.get_absolute_url()).status_code == 404
    jobs = [outsider.get(job.get_absolute_url()).text for job in Job.objects.all()]
    assert "secret" not in "".join(jobs)
    Experiment.objects.update(published=True)
    assert (opens(outsider), telling(outsider)) == ({200}, lists)
    Experiment.objects.all().delete()
    assert (opens(outsider), telling(outsider)) == ({404}, [])
    assert owner.get(f"{API}runs/{run}/").status_code == 200


def test_a_run_of_a_matrix_is_as_private_as_the_matrix(secret, developer, other, api):
    for experiment, status in ("secret", 404), ("euclidean", 200):
        first = started(api(developer), "runs", experiment=experiment, keep_matrix=True)
        matrix = Run.objects.get(pk=first).notes["matrix"]
        second = started(api(developer), "runs", matrix=[str(matrix)])
        assert api(other).get(f"{API}runs/{second}/").status_code == status


def test_anothers_winner_is_saved_without_touching_the_owners(secret, developer, other, api):
    Experiment.objects.update(published=True)
    study = started(api(developer), "optimisations", experiment="secret", grid=["components=2,3"])
    url = f"{API}optimisations/{study}/"
    for user, name in (developer, "mine"), (other, "theirs"):
        assert api(user).post(f"{url}save/", {"name": name}).json()["saved_as"] == name
    assert Optimisation.objects.get().saved_as == "mine"
    assert api(other).get(url).json()["saved_as"] == ""


def test_a_run_that_waits_shows_others_no_job_to_poll(collection, developer, other, api):
    run = api(developer).post(f"{API}runs/", {"experiment": "euclidean"}).json()
    assert "every 1s" in api(developer).get(f"/evaluation/{run['id']}/").text
    assert "Someone else started this" in api(other).get(f"/evaluation/{run['id']}/").text
    Collection.objects.update(open=False)
    assert api(developer).get(run["job"]["url"]).status_code == 404
