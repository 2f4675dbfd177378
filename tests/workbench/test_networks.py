import pytest

from features.engine.methods import catalogue
from retrieval.pipeline.models import Network
from tests.workbench.networks import NETWORKS, figure_2, save

BLUR = {"method": "gaussian", "picture": "scaled"}


@pytest.mark.parametrize(
    ("changed", "node", "reason"),
    [
        (
            {"distance": {"query": "scaled"}},
            "distance",
            "takes histogram, but scaled gives picture",
        ),
        ({"distance": {"references": "histogram"}}, "distance", "takes the output of collect"),
        ({"scaled": {"picture": "blur"}, "blur": BLUR}, "scaled", "cycle"),
        ({"histogram": {"picture": ""}}, "histogram", "picture is not connected"),
        ({"scaled": {"size": 9999}}, "scaled", "size must be from 4 to 320"),
        ({"stray": {"method": "sobel"}}, "stray", "picture is not connected"),
        ({"stray": {"method": "os.system"}}, "stray", "no method named os.system"),
        ({"stray": {"method": "sobel", "picture": ["ROOT"]}}, "stray", "texts, numbers"),
        ({"stray": {}}, "stray", "names no method"),
        ({"ROOT": BLUR}, "ROOT", "name of a source"),
    ],
)
def test_refusal_points_at_the_node(api, developer, changed, node, reason):
    response = save(api(developer), figure_2(**changed))
    assert (response.status_code, response.json()["node"]) == (400, node)
    assert reason in response.json()["detail"]
    assert not Network.objects.exists()


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        ([], "A network is an object"),
        ({"nodes": [], "outputs": {}}, "nodes must be an object"),
        (figure_2() | {"outputs": []}, "outputs must be an object"),
        (figure_2() | {"outputs": {}}, "Nothing is connected to the sink"),
        (figure_2() | {"outputs": {"distances": "scaled"}}, "scaled: The sink for distances"),
        (figure_2() | {"description": "a\x00"}, "must be plain text"),
        (figure_2(**{"a.b": BLUR}), "cannot be the name of a node"),
        (figure_2(**{f"blur{n}": BLUR for n in range(97)}), "may have 100 nodes, not 101"),
    ],
)
def test_malformed_network_is_refused(api, developer, definition, reason):
    response = save(api(developer), definition)
    assert response.status_code == 400
    assert reason in response.json()["detail"]


def test_check_lists_every_fault_and_then_the_unused_nodes(api, developer):
    def check(**changed):
        body = {"definition": figure_2(**changed)}
        return api(developer).post(f"{NETWORKS}check/", body, "json").json()

    found = check(scaled={"size": 1}, stray={"method": "sobel"})
    assert [fault["node"] for fault in found["faults"]] == ["scaled", "stray"]
    assert check(blur=BLUR) == {"faults": [], "unused": ["blur"]}


def test_a_change_makes_a_version_and_leaves_the_old_one(api, developer):
    client = api(developer)
    first, again, second = (
        save(client, figure_2(scaled={"size": size})).json() for size in (256, "256", 64)
    )
    assert [first["version"], again["version"], second["version"]] == [1, 1, 2]
    assert client.get(f"{NETWORKS}{first['id']}/").json()["definition"] == figure_2()
    assert client.put(f"{NETWORKS}{first['id']}/", second, "json").status_code == 405


def test_networks_are_their_authors(api, as_user, developer, colleague, admin):
    pk = save(api(developer), figure_2()).json()["id"]
    assert save(api(colleague), figure_2()).json()["version"] == 1
    for url in (f"{NETWORKS}{pk}/", f"{NETWORKS}{pk}/xml/", f"/networks/{pk}/"):
        seen = [as_user(user).get(url).status_code for user in (developer, admin, colleague)]
        assert seen == [200, 200, 404]
    assert api(colleague).put("/api/v1/experiments/x/", {"network": pk}, "json").status_code == 400


def test_catalogue_comes_from_the_code(api, as_user, developer):
    methods = {method["name"]: method for method in api(developer).get("/api/v1/methods/").json()}
    assert methods.keys() == catalogue().keys()
    assert all(method["description"] for method in methods.values())
    size = {"name": "size", "type": "int", "default": 32, "choices": [], "low": 4, "high": 320}
    assert methods["scale"]["parameters"][0] == size
    assert [(port["gather"], port["implied"]) for port in methods["lda"]["inputs"]] == [
        ("sample", None),
        ("one", "LABELS"),
    ]
    assert "The picture blurred by" in as_user(developer).get("/networks/methods/").text
