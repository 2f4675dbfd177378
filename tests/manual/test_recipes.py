"""The recipes in architecture.md work as they are printed."""

import re
import runpy

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from features.engine import methods
from features.engine.plan import Plan
from features.engine.values import Candidates, References
from features.experiments import experiments
from retrieval.archive.models import Image
from retrieval.pipeline.roster import roster_of
from retrieval.search import filters
from tests.manual.pages import text


def block(containing):
    blocks = re.findall(r"^```text\n(.*?)^```", text("architecture.md"), re.M | re.S)
    return next(code for code in blocks if containing in code)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a recipe as a module, and forgets what it registers after the test."""
    monkeypatch.setattr(filters, "FILTERS", [])
    known = set(methods.catalogue())

    def run(code, names=None):
        (tmp_path / "recipe.py").write_text(code)
        return runpy.run_path(str(tmp_path / "recipe.py"), names)

    yield run
    for name in methods.catalogue().keys() - known:
        del methods.catalogue()[name]


def test_the_filter_keeps_the_tall_pictures(run, collection):
    tall = collection.images.earliest("pk").pk
    Image.objects.update(width=100, height=50)
    Image.objects.filter(pk=tall).update(height=200)
    shape = run(block("(Filter)"), vars(filters))["ShapeFilter"](collection, {"shape": "tall"})
    roster = roster_of(collection)
    assert roster.images.ids[shape.passes(roster, np.empty(0, int))].tolist() == [tall]


def test_the_distance_follows_its_formula_and_fits_the_experiment(run):
    canberra = run(block("@method()"))["canberra"]
    vectors = np.random.default_rng(0).integers(-2, 3, (5, 9)).astype(np.float32)
    found = canberra(vectors[0], References.of(vectors), Candidates.all(5)).values
    np.testing.assert_allclose(found, cdist(vectors[:1], vectors, "canberra")[0], rtol=1e-5)
    name, node, method = re.search(r"experiment (\S+) --set (\w+)=(\w+)", block("--set")).groups()
    plan = Plan.of(experiments()[name].bind({node: method}))
    assert plan.steps[node].method.function is canberra
