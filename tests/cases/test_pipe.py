import os
import subprocess
import sys


def test_a_command_ends_quietly_when_its_reader_has_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("IRMA_DATA_DIR", str(tmp_path))
    reading, writing = os.pipe()
    os.close(reading)
    program = (
        "import django.core.management as commands, irma_web.cli as cli;"
        "commands.execute_from_command_line = lambda arguments: print('hit', flush=True);"
        "cli.main()"
    )
    with os.fdopen(writing) as pipe:
        arguments = [sys.executable, "-c", program, "help"]
        done = subprocess.run(arguments, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (141, b"")
