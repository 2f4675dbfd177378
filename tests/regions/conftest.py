import os

import pytest

from tests.archive_fixtures import fill, prepared
from tests.encoders import forget_the_encoder, write_encoder


@pytest.fixture(scope="module")
def tiny_encoder(tmp_path_factory):
    path = write_encoder(tmp_path_factory.mktemp("encoder") / "tiny.onnx")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("IRMA_ENCODER")
        patch.setenv("IRMA_ENCODER_ONNX", os.fspath(path))
        forget_the_encoder()
        yield
    forget_the_encoder()


@pytest.fixture
def unindexed(tiny_encoder, empty):
    """Three phantoms each of the chest and the limbs, from the front and from the side."""
    fill(empty, range(6), ["chest", "limbs"])
    empty.refresh_from_db()
    return empty


@pytest.fixture
def indexed(unindexed):
    return prepared(unindexed, "regions")
