import io

import pytest

from retrieval.accounts.models import User
from tests.archive_fixtures import phantom_file
from tests.server import PASSWORD


def upload(region="chest", seed=50, data=None):
    file = io.BytesIO(phantom_file(region, seed)[0] if data is None else data)
    file.name = "Doe_Jane.png"
    return file


def ids(answer):
    return [neighbour["id"] for neighbour in answer["neighbours"]]


def scores(answer):
    return {neighbour["id"]: neighbour["score"] for neighbour in answer["neighbours"]}


class Asker:
    """The query API, for answers that must succeed."""

    def __init__(self, client):
        self.client = client

    def send(self, path, data=None, format="json", status=200, **options):
        url = f"/api/v1/queries/{path}"
        response = self.client.post(url, data, format=format, query_params=options)
        assert response.status_code == status, response.content
        return response.json()

    def query(self, file=None, **options):
        return self.send("", {"image": file or upload()}, "multipart", **options)

    def step(self, answer, kind, data=None, **options):
        return self.send(f"{answer['id']}/{kind}/", data, **options)

    def rate(self, answer, ratings, **options):
        return self.step(answer, "feedback", {"ratings": ratings}, **options)

    def again(self, answer, **options):
        return self.client.get(f"/api/v1/queries/{answer['id']}/", options).json()


@pytest.fixture
def ask(api, radiologist, collection):
    return Asker(api(radiologist))


@pytest.fixture
def colleague(db):
    return User.objects.create_user("colleague", PASSWORD)
