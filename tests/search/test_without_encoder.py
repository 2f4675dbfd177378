import pytest
from django.core.management import CommandError, call_command

from features import encoder
from retrieval.pipeline import experiments
from retrieval.pipeline.jobs import download_for_command, submit_download
from tests.archive_fixtures import add_file, phantom_file


@pytest.fixture(autouse=True)
def no_weights(monkeypatch, tmp_path):
    monkeypatch.delenv("IRMA_ENCODER")
    monkeypatch.setenv("IRMA_CACHE_DIR", str(tmp_path))
    # Uncached, because a plan remembers the encoder that it has seen.
    monkeypatch.setattr(experiments, "_built_in", experiments._built_in.__wrapped__)


def test_the_page_says_how_to_add_the_encoder(empty, as_user, admin, monkeypatch, tiny_model):
    add_file(empty, phantom_file("chest", 0)[0])
    client = as_user(admin)
    page = client.get("/").text
    assert "Searches use <b>icons</b>" in page
    assert "IRMA_ENCODER_DIR" in page
    submit_download()
    assert "being downloaded" in client.get("/").text
    monkeypatch.setenv("IRMA_ENCODER_ONNX", tiny_model)
    assert 'id="encoder"' not in client.get("/").text


def test_a_failed_download_is_reported_and_repeated_only_on_request(empty, monkeypatch, capsys):
    attempts = []

    def fetch(progress, name):
        attempts.append(progress)
        raise encoder.EncoderUnavailable("No network.")

    monkeypatch.setattr(encoder, "fetch", fetch)
    download_for_command()
    download_for_command()
    assert capsys.readouterr().err.count("stays icons. No network.") == len(attempts) == 1
    with pytest.raises(CommandError, match="IRMA_ENCODER_DIR"):
        call_command("run_experiment", "best")
    assert len(attempts) == 2
