"""Ratings, several examples, AND and OR, and the history."""

import pytest

from retrieval.archive.images import delete_images
from retrieval.search import steps
from tests.archive_fixtures import prepared
from tests.search.conftest import ids, scores, upload


def test_ratings_move_an_image_and_its_like_but_not_the_posteriors(ask, collection):
    skull, twin = (collection.images.get(path=f"skull-{seed}.png").pk for seed in (0, 2))
    first = ask.query(k=24)
    refined = ask.rate(first, {skull: 1, ids(first)[0]: -1})
    assert (ids(refined)[0], ids(refined)[-1]) == (skull, ids(first)[0])
    assert ids(refined).index(twin) < ids(first).index(twin)
    assert refined["posteriors"] == first["posteriors"]
    assert ask.again(refined) == refined


def test_a_refined_query_keeps_its_options_and_earlier_ratings(ask, collection):
    prepared(collection, "tangent")
    first = ask.query(experiment="tangent", level="region", k=3, category="limbs")
    one, two, _ = ids(first)
    last = ask.rate(ask.rate(first, {two: 1}), {one: 0.5})
    assert last["options"] == first["options"]
    assert [(n["id"], n["rating"]) for n in last["neighbours"][:2]] == [(two, 1), (one, 0.5)]
    assert scores(ask.rate(last, {one: 0, two: 0})) == scores(first)


def test_bad_ratings_are_refused(ask):
    first = ask.query()
    for ratings in ({"1": 2}, {"1": "nan"}, {"x": 1}, {"987654": 1}, [1], None):
        assert list(ask.rate(first, ratings, status=400)) == ["ratings"]


def test_several_examples_share_the_scores_and_the_vote(ask, collection):
    chest, skull = (ask.query(upload(r), k=24, level="region") for r in ("chest", "skull"))
    both = ask.step(chest, "examples", {"image": upload("skull")}, format="multipart")
    mean = {pk: (score + scores(skull)[pk]) / 2 for pk, score in scores(chest).items()}
    assert scores(both) == pytest.approx(mean)
    assert {each["category"] for each in both["posteriors"][:2]} == {"chest", "skull"}
    image = collection.images.get(path="spine-0.png").pk
    three = ask.step(both, "examples", {"image_id": image})
    assert [n["id"] for n in three["neighbours"] if n["same_image"]] == [image]


@pytest.mark.parametrize(("operator", "choose"), [("and", min), ("or", max)])
def test_and_takes_the_lower_score_and_or_the_higher(ask, collection, operator, choose):
    prepared(collection, "euclidean")
    chest = ask.query(k=24)
    chest = ask.rate(chest, {ids(chest)[5]: 1})
    skull = ask.query(upload("skull"), k=24, experiment="euclidean")
    combined = ask.step(chest, "combine", {"operator": operator, "other": skull["id"]})
    expected = {pk: choose(score, scores(skull)[pk]) for pk, score in scores(chest).items()}
    assert scores(combined) == pytest.approx(expected)
    ask.client.delete(f"/api/v1/queries/{skull['id']}/")
    assert ask.again(combined) == combined


def test_operands_keep_their_filters(ask):
    first = ask.query(k=24)
    skull = ask.step(first, "options", category="skull")
    lateral = ask.step(first, "options", view="lateral")

    def combined(operator):
        return ask.step(skull, "combine", {"operator": operator, "other": lateral["id"]})

    assert set(ids(combined("and"))) == set(ids(skull)) & set(ids(lateral)) != set()
    either = combined("or")
    assert set(ids(either)) == set(ids(skull)) | set(ids(lateral))
    assert ids(ask.rate(either, {ids(either)[-1]: 1}))[0] == ids(either)[-1]


def test_history_is_a_tree_of_steps(ask):
    first = ask.query()
    rated = ask.rate(first, {ids(first)[0]: 1})
    ask.step(first, "options", category="skull", above=0.3)
    history = ask.client.get(f"/api/v1/queries/{rated['id']}/history/").json()
    assert [(step["parent"], step["caption"]) for step in history] == [
        (None, "The first search"),
        (first["id"], "Rated 1 alike, 0 unlike"),
        (first["id"], "Skull above 0.3"),
    ]


def test_deleted_images_vanish_from_old_steps(ask, collection):
    first = ask.query()
    rated, example = ids(first)[:2]
    last = ask.step(ask.rate(first, {rated: 1}), "examples", {"image_id": example})
    alone = ask.send("", {"image_id": example})
    delete_images(collection, [rated, example])
    assert ids(ask.again(last)) == ids(ask.again(first))
    assert "deleted" in ask.again(alone)["example"][0]


def test_a_query_cannot_grow_without_limit(ask):
    step = ask.query()
    for _ in range(steps.MOST_EXAMPLES.bit_length() - 1):
        step = ask.step(step, "combine", {"operator": "or", "other": step["id"]})
    refused = ask.step(step, "combine", {"operator": "or", "other": step["id"]}, status=400)
    assert list(refused) == ["examples"]
