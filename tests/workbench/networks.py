"""Networks and requests that the builder's tests share."""

from copy import deepcopy

from features.experiments import experiments

NETWORKS = "/api/v1/networks/"


def figure_2(**changed):
    """The definition of `tamura`, with other or changed nodes."""
    definition = deepcopy(experiments()["tamura"].as_dict())
    for name, node in changed.items():
        definition["nodes"][name] = definition["nodes"].get(name, {}) | node
    return definition


def lda():
    nodes = {
        "icon": {"method": "scale", "picture": "ROOT", "size": 8},
        "icons": {"method": "collect", "feature": "icon"},
        "lda": {"method": "lda", "vectors": "icon"},
        "d": {"method": "projected", "query": "icon", "references": "icons", "projection": "lda"},
    }
    return {"nodes": nodes, "outputs": {"distances": "d"}}


def save(client, definition, name="mine", **more):
    return client.post(NETWORKS, {"name": name, "definition": definition, **more}, "json")


def bind(client, name="mine", **settings):
    """Saves figure 2 as an experiment."""
    body = {"network": save(client, figure_2()).json()["id"], "settings": settings}
    return client.put(f"/api/v1/experiments/{name}/", body, "json")
