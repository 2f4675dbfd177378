"""The manual's example: a method from a package of its own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.server import Server

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = DOCS / "examples"
PACKAGE = [EXAMPLE / "irma-profile" / name for name in ("pyproject.toml", "irma_profile.py")]


def test_manual_shows_the_example_and_it_is_under_20_lines():
    manual = (DOCS / "networks.md").read_text("utf-8")
    assert all(file.read_text() in manual for file in [*PACKAGE, EXAMPLE / "profile.xml"])
    assert sum(len(file.read_text().splitlines()) for file in PACKAGE) < 20


def install(package, target):
    pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--retries=0"]
    done = subprocess.run([*pip, "--target", target, package], capture_output=True, text=True)
    if "No matching distribution found for setuptools" in done.stdout + done.stderr:
        pytest.skip("pip reaches no index from which to fetch its build tools")
    assert done.returncode == 0, done.stderr


@pytest.mark.packaging
def test_installed_method_answers_a_query(tmp_path):
    # Building leaves files beside the source.
    install(shutil.copytree(PACKAGE[0].parent, tmp_path / "source"), tmp_path / "site")
    (tmp_path / "images").mkdir()
    for name, grey in {"images/dark": 10, "images/light": 200, "query": 13}.items():
        picture = Image.new("L", (64, 64), grey)
        picture.paste(255, (0, 0, 16, 64))
        picture.save(tmp_path / f"{name}.png")
    commands = [
        ["import_xml", f"{EXAMPLE}/profile.xml"],
        ["import_archive", f"{tmp_path}/images"],
        ["query", f"{tmp_path}/query.png", "--experiment", "profile", "--json"],
    ]
    # One process for the three, as starting takes longer than they do.
    script = (
        f"from django.core.management import call_command\nfor c in {commands}: call_command(*c)"
    )
    site = Server(tmp_path / "data", PYTHONPATH=str(tmp_path / "site")).migrated()
    done = site.irma("shell", "-c", script)
    assert done.returncode == 0, done.stderr
    nearest = json.loads(done.stdout.splitlines()[-1])["neighbours"][0]
    assert (nearest["name"], nearest["distance"]) == ("dark.png", 48 * 3**2)
