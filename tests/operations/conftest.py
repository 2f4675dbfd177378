import pytest

from retrieval.accounts.keys import read_or_create_key
from retrieval.operations.backups import KEYS
from tests.archive_fixtures import fill, prepared


@pytest.fixture
def keys(data_folder):
    return [read_or_create_key(data_folder / name) for name in KEYS]


@pytest.fixture
def small(empty):
    """The collection `default` with eight phantoms, prepared for `icons`."""
    fill(empty, regions=["chest", "skull"])
    return prepared(empty)
