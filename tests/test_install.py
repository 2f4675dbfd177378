import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
NEWER = """#!/bin/sh
[ "$1" = --version ] && echo Python 3.15.0 && exit
exec {python} -c "import sys; sys.version_info = (3, 15, 0); $2"
"""
# It stands in for a supported Python, and stops the script where that would make .venv.
SUPPORTED = """#!/bin/sh
[ "$1" = -m ] && echo chosen >&2 && exit 7
exec {python} "$@"
"""


def install(folder, **variables):
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name, text in ("python3", NEWER), ("python3.14", SUPPORTED):
        (folder / name).write_text(text.format(python=sys.executable))
        (folder / name).chmod(0o755)
    variables["PATH"] = f"{folder}:/usr/bin:/bin"
    return subprocess.run(folder / "scripts/install", env=variables, capture_output=True, text=True)


def test_a_newer_python_is_passed_over(tmp_path):
    assert install(tmp_path).stderr.endswith("chosen\n")


def test_a_newer_python_that_was_asked_for_is_named(tmp_path):
    done = install(tmp_path, PYTHON="python3")
    assert done.returncode == 1
    assert "needs Python 3.11 to 3.14, and python3 is Python 3.15.0" in done.stderr
