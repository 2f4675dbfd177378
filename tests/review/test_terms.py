import numpy as np
import pytest

from features.classifiers.neighbours import class_distances
from features.codes import Level, describe
from features.engine.values import Candidates, Distances
from retrieval.archive.categories import Unmappable, map_term
from retrieval.archive.models import Category
from retrieval.archive.tree import tree_of
from retrieval.pipeline.roster import Roster, roster_of
from tests.archive_fixtures import add_file, phantom_file

PA, LATERAL = "1123-127-500-000", "1123-211-500-000"


@pytest.fixture
def mixed(empty):
    for seed, text in enumerate([PA, PA, PA, LATERAL, "CHEST", "Brustkorb"]):
        add_file(empty, phantom_file("chest", seed)[0], [text])
    return empty


def vote(collection, row, level=Level.LABEL):
    collection.refresh_from_db()
    labels = roster_of(collection).labels(level)
    return dict(zip(labels.names, labels.votes([row])[0].tolist(), strict=True))


def term(text):
    return Category.objects.get(key=text)


def test_coarse_term_supports_the_codes_below_it_at_every_level(mixed, admin, api):
    listed = api(admin).get("/api/v1/terms/").json()["results"]
    assert {entry["term"] for entry in listed} == {"chest", "Brustkorb"}
    for entry in listed:
        api(admin).put(f"/api/v1/terms/{entry['id']}/", {"target": "chest"})
    for row in (4, 5):
        assert vote(mixed, row) == {PA: 0.75, LATERAL: 0.25}
        assert vote(mixed, row, Level.DIRECTION) == {"127": 0.75, "211": 0.25}
        assert vote(mixed, row, Level.REGION) == {"chest": 1}
    tree = tree_of(mixed)
    assert (len(tree.find("brustkorb").images), len(tree.find(PA).images)) == (6, 3)


def test_mapping_holds_for_later_images_and_can_be_taken_back(mixed, admin, as_user):
    client, chosen = as_user(admin), {"term": term("brustkorb").pk}
    before = vote(mixed, 5)
    client.post("/review/terms/", chosen | {"target": LATERAL})
    add_file(mixed, phantom_file("chest", 6)[0], ["BRUSTKORB"])
    assert vote(mixed, 6) == {PA: 0, LATERAL: 1, "chest": 0}
    assert "Take back" in client.get("/review/terms/").text
    unmapped = client.get("/review/terms/").text.count("not mapped")
    client.post("/review/terms/", chosen)
    assert client.get("/review/terms/").text.count("not mapped") == unmapped + 1
    assert vote(mixed, 6) == before


def test_coarse_image_is_no_nearest_example_of_a_code(mixed):
    map_term(term("chest"), "chest")
    distances = Distances(Candidates.all(6), np.array([5, 6, 7, 8, 1, 9], np.float32))
    labels = Roster.read(mixed).labels(Level.LABEL)
    assert class_distances(distances, labels).tolist() == [5, 8, 9]


def test_term_votes_for_a_code_that_no_image_has(mixed):
    map_term(term("brustkorb"), "1121-120-200-700")
    assert vote(mixed, 5, Level.REGION) == {"chest": 0, "skull": 1}


def test_chains_and_codes_are_refused(mixed):
    map_term(term("brustkorb"), "thorax")
    for text, target in [("thorax", PA), ("chest", "brustkorb"), (PA, "chest"), ("chest", "id:0")]:
        with pytest.raises(Unmappable):
            map_term(term(text), target)


def test_an_overlong_id_names_no_node(mixed):
    with pytest.raises(Unmappable, match="no node"):
        map_term(term("chest"), "id:" + "9" * 5000)


def test_a_mistyped_target_asks_before_it_becomes_a_category(mixed, admin, as_user):
    client, form = as_user(admin), {"term": term("brustkorb").pk, "target": "chset"}
    asked = client.post("/review/terms/", form)
    assert (asked.status_code, "There is “chest”" in asked.text) == (409, True)
    assert not Category.objects.filter(key="chset").exists()
    client.post("/review/terms/", form | {"seen": asked.context["details"]["seen"]})
    assert term("brustkorb").meaning.text == "chset"
    client.post("/review/terms/", form | {"target": describe(LATERAL)})
    assert term("brustkorb").meaning.text == LATERAL
