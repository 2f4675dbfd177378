"""Entering and leaving a search by region from a result page."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.engine.executor import turned
from features.imaging.pictures import png
from features.phantoms import phantom
from retrieval.search.ranking import turned_box
from tests.archive_fixtures import prepared
from tests.search.conftest import upload
from tests.search.test_pages import shown, table
from tests.search.test_reading_room import act, chips

BOX = [0.6, 0.2, 0.9, 0.7]


def marked(client, url, box=BOX):
    return act(client, url, "options", experiment="regions", box=",".join(map(str, box)))


@pytest.fixture
def client(as_user, radiologist, indexed):
    prepared(indexed, "icons")
    indexed.default_experiment = "icons"
    indexed.save(update_fields=["default_experiment"])
    return as_user(radiologist)


@given(st.integers(0, 7), st.integers(0, 3), st.integers(0, 6), st.integers(1, 2))
def test_a_box_turns_with_its_picture(turn, top, left, side):
    picture = np.zeros((5, 8), np.uint8)
    picture[top : top + side, left : left + side] = 255
    after = turned(picture, turn % 4)
    rows, columns = np.nonzero(after)
    sides = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    box = [left / 8, top / 5, (left + side) / 8, (top + side) / 5]
    assert turned_box(box, turn) == pytest.approx(sides / np.tile(after.shape[::-1], 2))


def test_a_region_is_shown_exported_and_left_in_every_way(client):
    first = client.post("/", {"image": upload()}).url
    region = marked(client, first)
    assert chips(client, region) == ["the marked region"]
    assert chips(client, act(client, region, "options", experiment="regions", box="")) == [
        "the picture as a crop"
    ]
    stays = act(client, region, "options", experiment="regions", level="region")
    assert chips(client, stays) == ["the marked region", "naming the body region"]
    for form in (
        {"action": "options", "experiment": "", "box": ""},
        {"action": "options", "experiment": ""},
        {"action": "remove", "mode": "the marked region"},
    ):
        assert shown(client.post(region, form, follow=True)) == shown(client.get(first))

    address = re.search(r'id="upload"[^>]* action="(.*?)"', client.get(region).text)[1]
    assert chips(client, client.post(address, {"image": upload("limbs")}).url) == []

    rows = table(client.get(region, {"as": "csv"}))
    assert [len(row["box"].split(",")) for row in rows] == [4] * 12
    assert client.get(region, {"as": "sheet"}).text.count("<rect") == 13


def test_a_box_on_a_turned_picture_finds_what_it_finds_on_the_upright_one(client):
    def search(turn):
        data = png(turned(phantom("chest", 50).pixels, turn))
        first = client.post("/", {"image": upload(data=data)}).url
        return client.get(marked(client, first, turned_box(BOX, turn)))

    upright, sideways = search(0), search(1)
    assert sideways.context["result"].rotation == 270
    assert "turn=3" in sideways.text
    assert shown(sideways) == shown(upright)


def test_a_page_says_in_plain_words_that_regions_are_off(as_user, radiologist, unindexed):
    given = {"image": unindexed.images.first().pk, "box": "0,0,0.5,0.5"}
    page = as_user(radiologist).get("/", given).text
    assert ("is off in this collection" in page, "run_experiment" in page) == (True, False)
