from urllib.parse import urlencode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from features.experiments import experiments
from retrieval.accounts.roles import Role
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.pipeline import models
from retrieval.pipeline.experiments import current_default, find, wanted_default
from tests.workbench.networks import NETWORKS, bind, figure_2, save

MINE = "/api/v1/experiments/mine/"


def offered(client):
    return [each["name"] for each in client.get("/api/v1/experiments/").json()]


def test_settings_are_bound(api, developer):
    assert bind(api(developer), size=64).json()["settings"] == {"size": 64}
    assert find("mine").plan.key == find("tamura").bind({"scaled.size": 64}).plan.key


def test_drawn_network_has_the_steps_and_contexts_of_its_built_in_twin(api, developer):
    nodes = {
        "scale": {"method": "scale", "picture": "ROOT", "size": "256"},
        "tamura": {"method": "tamura", "picture": "scale"},
        "collect": {"method": "collect", "feature": "tamura"},
        "js": {"method": "jensen_shannon", "query": "tamura", "references": "collect"},
    }
    version = save(api(developer), {"nodes": nodes, "outputs": {"distances": "js"}}).json()
    api(developer).put(MINE, {"network": version["id"]}, "json")

    def steps(plan):
        contexts = plan.contexts({"width": "a sample"})
        return [
            (contexts[name].key, s.scope, name in plan.stored) for name, s in plan.steps.items()
        ]

    assert steps(find("mine").plan) == steps(find("tamura").plan)


@pytest.mark.parametrize(
    ("name", "bound", "reason"),
    [
        ("tamura", {}, "is a built-in experiment"),
        ("Best", {}, "is a built-in experiment"),
        ("two words", {}, "cannot be the name"),
        ("mine", {"size": 0}, "size must be from 4"),
        ("mine", {"colour": 1}, "colour is not a parameter"),
        ("mine", {"scaled": []}, "texts, numbers"),
        ("mine", {"histogram": "sobel"}, "takes histogram"),
    ],
)
def test_bad_name_or_setting_is_refused(api, developer, name, bound, reason):
    assert reason in bind(api(developer), name, **bound).json()["detail"]
    assert not models.Experiment.objects.exists()


def test_it_is_hidden_until_published(api, as_user, developer, colleague, radiologist, admin):
    bind(api(developer))
    assert "mine" in offered(api(developer))
    assert "mine" not in offered(api(colleague)) + offered(api(radiologist))
    for url in (MINE, f"{MINE}xml/", "/networks/experiments/mine/"):
        assert as_user(colleague).get(url).status_code == 404
    assert "mine" not in as_user(colleague).get("/networks/").text
    assert api(colleague).delete(MINE).status_code == 404
    assert "someone else's" in bind(api(colleague)).json()["detail"]
    as_user(admin).post("/networks/experiments/mine/publish/", {"published": "true"})
    assert "mine" in offered(api(radiologist))
    assert as_user(colleague).get("/networks/experiments/mine/").status_code == 200


def test_author_replaces_and_deletes_it_until_it_is_published(api, as_user, developer, admin):
    author = api(developer)
    bind(author)
    assert bind(author, size=64).status_code == 200
    api(admin).post(f"{MINE}publish/", {"published": True}, "json")
    assert "only an admin" in bind(author, size=32).json()["detail"]
    assert bind(api(admin, Role.DEVELOPER), size=32).status_code == 400
    assert author.delete(MINE).status_code == 403
    page = as_user(developer).post("/networks/experiments/mine/delete/", follow=True)
    assert "only an admin" in page.text
    assert models.Experiment.objects.get().settings == {"size": 64}
    api(admin).post(f"{MINE}publish/", {"published": False}, "json")
    assert author.delete(MINE).status_code == 204
    assert models.Network.objects.filter(author=developer).exists()


def test_default_is_published_prepared_and_kept(api, developer, admin, collection):
    bind(api(developer), size=64)
    response = api(admin).post(f"{MINE}default/", {"collection": "default"}, "json")
    collection.refresh_from_db()
    assert current_default(collection).name == "icons"
    run_now(Job.objects.get(pk=response.json()["id"]))
    assert current_default(collection).name == "mine"
    assert api(developer).get(MINE).json()["published"]
    assert "Choose another one first" in api(admin).delete(MINE).json()["detail"]
    assert api(admin).post(f"{MINE}publish/", {"published": False}, "json").status_code == 400


@pytest.mark.parametrize("name", experiments())
def test_built_in_opens_in_the_builder_without_faults(as_user, developer, name):
    client = as_user(developer)
    body = {
        "definition": client.get(f"/networks/experiments/{name}/").context["state"]["definition"]
    }
    assert body["definition"] == experiments()[name].as_dict()
    assert client.post(f"{NETWORKS}check/", body, "application/json").json()["faults"] == []


def test_builder_shows_the_settings_and_only_a_changed_classifier(api, as_user, developer):
    def nodes(**settings):
        bind(api(developer), **settings)
        page = as_user(developer).get("/networks/experiments/mine/")
        return page.context["state"]["definition"]["nodes"]

    assert nodes(size=64) == figure_2(scaled={"size": 64})["nodes"]
    assert nodes(classifier="knn")["classifier"]["method"] == "knn"


def test_built_in_stays(api, admin):
    assert "built in" in api(admin).delete("/api/v1/experiments/idm/").json()["detail"]


def test_removed_method_breaks_only_its_experiment(api, as_user, admin, empty):
    bind(api(admin), size=64)
    row = models.Network.objects.get()
    row.definition["nodes"]["histogram"]["method"] = "gone"
    row.save()
    empty.default_experiment = "mine"
    assert wanted_default(empty).name in offered(api(admin))
    assert as_user(admin).get("/networks/experiments/mine/").status_code == 200
    assert "no method named gone" in api(admin).get(f"{MINE}xml/").json()["detail"]
    chosen = {"collection": empty.name, "experiment": "mine"}
    for refused in (
        api(admin).post("/api/v1/runs/", chosen, "json"),
        api(admin).post(f"/api/v1/queries/?{urlencode(chosen)}"),
    ):
        assert (refused.status_code, "no method named gone" in refused.text) == (400, True)


def test_list_takes_as_many_queries_however_long_it_is(api, as_user, developer):
    def queries(names):
        for name in names:
            bind(api(developer), name)
        client = as_user(developer)
        with CaptureQueriesContext(connection) as captured:
            assert names[-1] in client.get("/networks/").text
        return len(captured)

    assert queries(["one"]) == queries(["two", "three", "four"])
