import pytest

from tests.archive_fixtures import fill, prepared


@pytest.fixture
def unindexed(tiny_encoder, empty):
    """Three phantoms each of the chest and the limbs, from the front and from the side."""
    fill(empty, range(6), ["chest", "limbs"])
    empty.refresh_from_db()
    return empty


@pytest.fixture
def indexed(unindexed):
    return prepared(unindexed, "regions")
