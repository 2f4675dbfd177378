import pytest

from retrieval.archive.label_files import read_codes
from retrieval.core.tables import TableError
from retrieval.search.models import Query


@pytest.mark.parametrize(
    ("level", "reason"),
    [
        (r'"\ud800"', "surrogate"),
        (r'{"\udc00": 1}', "surrogate"),
        ("1e999", "too large"),
        ("[" * 40 + "]" * 40, "nested"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda text: text[:12],
)
def test_json_that_cannot_be_stored_or_quoted_is_refused(admin, api, level, reason):
    answer = api(admin).generic("POST", "/api/v1/runs/", f'{{"level":{level}}}', "application/json")
    assert answer.status_code == 400
    assert reason in answer.json()["detail"]


@pytest.mark.parametrize("format", ["json", "multipart"])
def test_name_with_a_nul_is_refused(collection, admin, api, format):
    client = api(admin)
    client.post("/api/v1/queries/", {"image_id": collection.images.first().pk})
    query = f"/api/v1/queries/{Query.objects.get().pk}/"
    for answer in (
        client.post("/api/v1/experiments/icons/default/", {"collection": "a\0"}, format=format),
        client.patch(query, {"shared_with": ["a\0"]}, format=format),
    ):
        assert answer.status_code == 400
        assert "Null characters" in answer.text


def test_column_number_of_thousands_of_digits_is_no_column():
    with pytest.raises(TableError, match="There is no column"):
        read_codes(b"id,label\na.png,chest\n", "9" * 5000)
