"""A plain query in the API and on the command line, and what its result means."""

import io
import json

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from features.engine.executor import turned
from features.imaging import read_reduced
from features.imaging.pictures import png
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Source
from retrieval.search.models import Query
from tests.archive_fixtures import add_file, phantom_file, prepared
from tests.search.conftest import Asker, ids, upload


def test_neighbours_come_nearest_first_and_posteriors_list_every_category(ask):
    answer = ask.query(k=5)
    distances = [neighbour["distance"] for neighbour in answer["neighbours"]]
    assert len(distances) == 5
    assert distances == sorted(distances)
    assert answer["posteriors"][0]["category"] == phantom_file("chest", 50)[1]
    assert len(answer["posteriors"]) == 12
    assert sum(each["probability"] for each in answer["posteriors"]) == pytest.approx(1)
    assert ask.query(level="region")["posteriors"][0]["category"] == "chest"


def test_a_query_makes_one_write_and_stores_no_name(ask):
    with CaptureQueriesContext(connection) as made:
        assert ask.query()["query"] == "Doe_Jane.png"
    written = [q["sql"].split()[0] for q in made if not q["sql"].startswith("SELECT")]
    assert written == ["SAVEPOINT", "INSERT", "INSERT", "RELEASE"]  # The query and its audit entry.
    assert "Doe" not in str(Query.objects.values().get())


def test_a_copy_is_marked_and_does_not_vote(ask, collection):
    copy = collection.images.get(path="chest-0.png")
    set_labels(collection, {copy.pk: [Given("only mine")]})
    answer = ask.query(upload("chest", 0))
    assert [n["id"] for n in answer["neighbours"] if n["same_image"]] == [copy.pk]
    assert answer["posteriors"][0]["category"] == phantom_file("chest", 0)[1]
    assert ids(ask.send("", {"image_id": copy.pk})) == ids(answer)


@pytest.mark.parametrize("turn", [1, 4, 6])
def test_a_turned_copy_is_a_copy(ask, collection, turn):
    def ask_turned(seed):
        pixels = read_reduced(phantom_file("chest", seed)[0]).pixels
        answer = ask.query(upload(data=png(turned(pixels, turn))))
        return [n["id"] for n in answer["neighbours"] if n["same_image"]], answer["posteriors"]

    copy = collection.images.get(path="chest-0.png")
    set_labels(collection, {copy.pk: [Given("only mine")]})
    same, posteriors = ask_turned(0)
    assert same == [copy.pk]
    assert posteriors[0]["category"] == phantom_file("chest", 0)[1]
    assert ask_turned(50)[0] == []


def test_predicted_labels_never_vote(ask, collection):
    chests = collection.images.filter(path__startswith="chest")
    set_labels(collection, {image.pk: [Given("guess", Source.PREDICTED, 0.9)] for image in chests})
    answer = ask.query()
    assert "guess" not in [each["category"] for each in answer["posteriors"]]
    assert answer["neighbours"][0]["labels"] == []


def test_one_unlabelled_image_is_still_a_neighbour(api, radiologist, empty):
    image = add_file(empty, phantom_file("skull", 0)[0])
    prepared(empty)
    ask = Asker(api(radiologist))
    answer = ask.query()
    assert (ids(answer), answer["posteriors"]) == ([image.pk], [])
    assert ids(ask.rate(answer, {image.pk: -1})) == [image.pk]


def test_only_admins_see_file_names(ask, api, admin):
    nearest = ask.query()["neighbours"][0]
    assert nearest["name"] == str(nearest["id"])
    assert Asker(api(admin)).query()["neighbours"][0]["name"].startswith("chest-")


def test_bad_input_is_named_and_leaves_no_query(ask):
    assert list(ask.query(upload(data=b"no picture"), status=400)) == ["image"]
    assert list(ask.send("", {"image": [upload(), upload()]}, "multipart", 400)) == ["image"]
    bad = {"k": 0, "level": "x", "experiment": "x", "category": "x", "above": 0.3, "view": "x"}
    for name, value in (bad | {"patient": "same"}).items():
        assert list(ask.query(status=400, **{name: value})) == [name]
    assert not Query.objects.exists()


def test_an_unprepared_experiment_answers_with_its_job(ask):
    assert ask.query(experiment="euclidean", status=202)["status"] == "preparing"


def test_the_command_prints_a_line_per_file_and_goes_on_after_a_bad_one(collection, tmp_path):
    good, bad = tmp_path / "good.png", tmp_path / "bad.png"
    good.write_bytes(phantom_file("chest", 50)[0])
    bad.write_text("no picture")
    out, errors = io.StringIO(), io.StringIO()
    arguments = [bad, good, "--json", "-k", "3", "--category", "skull", "--view", "lateral"]
    with pytest.raises(CommandError, match="1 of 2"):
        call_command("query", *map(str, arguments), stdout=out, stderr=errors)
    answer = json.loads(out.getvalue())
    assert "bad.png" in errors.getvalue()
    assert answer["query"] == "good.png"
    assert [neighbour["name"][:5] for neighbour in answer["neighbours"]] == ["skull"] * 2
    assert answer["posteriors"][0]["category"] == phantom_file("chest", 50)[1]
