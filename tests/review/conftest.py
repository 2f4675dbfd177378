import pytest

from retrieval.jobs import runner
from retrieval.review.predictions import submit_categorising
from tests.archive_fixtures import add_file, phantom_file


@pytest.fixture
def unlabelled(collection):
    """Four categorised images without labels, each with its true code."""
    files = [phantom_file(region, 8) for region in ("chest", "skull", "breast", "spine")]
    images = {add_file(collection, data).pk: code for data, code in files}
    assert runner.run_now(submit_categorising(collection)).result["categorised"] == 4
    collection.refresh_from_db()
    return images
