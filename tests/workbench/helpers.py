import io
import json

from django.core.management import call_command

from features.engine.network import Network
from retrieval.pipeline.experiments import save_experiment
from retrieval.pipeline.models import Context

ICON = {
    "film": {"method": "trim", "picture": "ROOT"},
    "icon": {"method": "scale", "picture": "film", "size": 32},
}
PCA = {
    **ICON,
    "axes": {"method": "pca", "vectors": "icon", "components": 4},
    "feature": {"method": "project", "feature": "icon", "projection": "axes"},
}


def irma(*arguments):
    call_command(*map(str, arguments), "--json", stdout=(out := io.StringIO()))
    return json.loads(out.getvalue())


def save(name, nodes, author=None):
    """An experiment that compares the node `feature`."""
    compared = {
        "all": {"method": "collect", "feature": "feature"},
        "distance": {"method": "euclidean", "query": "feature", "references": "all"},
    }
    return save_experiment(name, Network(nodes | compared, {"distances": "distance"}), {}, author)


def key_of(name):
    return Context.objects.filter(name__startswith=name).latest("pk").key
