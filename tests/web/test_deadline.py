"""A request has one deadline, however many steps it takes."""

import itertools
from types import SimpleNamespace

import pytest
from django.core.files.base import ContentFile

from features import deadline
from retrieval.search.models import Query
from tests.archive_fixtures import fill
from tests.workbench.networks import figure_2


@pytest.fixture
def slow_down(monkeypatch, settings):
    """After ``slow_down()``, each look at the clock takes a fifth of a request's time."""

    def start():
        clock = itertools.count(0, settings.IRMA_REQUEST_SECONDS / 5)
        monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=clock.__next__))

    return start


def test_rating_many_images_stops_and_saves_nothing(radiologist, api, collection, slow_down):
    client = api(radiologist)
    first = client.post("/api/v1/queries/?k=20", {"image_id": collection.images.first().pk}).json()
    ratings = {"ratings": {each["id"]: 1 for each in first["neighbours"]}}
    slow_down()
    response = client.post(f"/api/v1/queries/{first['id']}/feedback/", ratings, format="json")
    assert response.status_code == 503
    assert "took too long" in response.json()["detail"]
    assert Query.objects.count() == 1


def test_preview_stops_and_says_so(developer, as_user, empty, slow_down):
    image, *_ = fill(empty, range(4), ["chest"])
    body = {"definition": figure_2(), "node": "distance", "image": image.pk}
    slow_down()
    page = as_user(developer).post("/networks/preview/", body, "application/json")
    assert "preview took too long" in page.text


def test_time_spent_on_an_upload_is_given_back(rf, monkeypatch):
    clock = SimpleNamespace(monotonic=iter([0, 3600]).__next__)
    monkeypatch.setattr("irma_web.uploads.time", clock)
    with deadline.within(0):
        assert rf.post("/", {"image": ContentFile(b"x", "a.png")}).FILES["image"].read() == b"x"
        assert deadline.seconds_left() > 3000
