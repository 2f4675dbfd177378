"""Guards the README's figure, where the public data and the encoder's weights are at hand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from features import encoder

#: The README's figure of up to 12.2 %, and five images for processors that round differently.
HIGHEST_ERROR = 0.127


@pytest.mark.timeout(600)
def test_best_keeps_its_error_rate_on_imageclef_2007(monkeypatch, tmp_path):
    folder = Path(os.environ.get("IRMA_DATASETS", tmp_path)) / "irma-2007"
    if not folder.is_dir():
        pytest.skip("IRMA_DATASETS does not name a folder with irma-2007")
    for name in "IRMA_ENCODER", "IRMA_ENCODER_ONNX":
        monkeypatch.delenv(name, raising=False)
    try:
        encoder.fetch()
    except encoder.EncoderUnavailable as error:
        pytest.skip(str(error))
    for name in "DJANGO_SETTINGS_MODULE", "DATABASE_URL", "REDIS_URL":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("IRMA_DATA_DIR", str(tmp_path / "data"))

    def irma(*arguments):
        command = [Path(sys.executable).with_name("irma"), *arguments, "--json"]
        return json.loads(subprocess.check_output(command))

    irma("import_archive", folder)
    figures = irma("evaluate", "--experiment", "best")
    assert figures["samples"] == 1000
    assert figures["error_rate"] <= HIGHEST_ERROR
