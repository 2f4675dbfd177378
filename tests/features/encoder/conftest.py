import pytest

from features.encoder import weights
from tests.encoders import write_encoder


@pytest.fixture(autouse=True)
def no_encoder(monkeypatch, tmp_path):
    """An empty cache, and none of the developer's own settings. Gives the real cache's folder."""
    real = weights.named("IRMA_ENCODER_DIR") or weights.cache_folder()
    for name in ("IRMA_ENCODER", "IRMA_ENCODER_DIR", "IRMA_ENCODER_ONNX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("IRMA_CACHE_DIR", str(tmp_path / "cache"))
    return real


@pytest.fixture
def own_encoder(no_encoder, monkeypatch, tmp_path):
    """``own_encoder(...)`` makes a tiny model the admin's encoder."""

    def install(name="own.onnx", **options):
        monkeypatch.setenv("IRMA_ENCODER_ONNX", str(write_encoder(tmp_path / name, **options)))

    return install
