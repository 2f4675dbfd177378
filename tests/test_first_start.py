"""From nothing to a result, as a newcomer gets there."""

import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from features.phantoms import REGIONS
from tests.archive_fixtures import phantom_file
from tests.ingest.archives import zipped
from tests.server import Server

PROJECT = Path(__file__).parent.parent


@pytest.fixture
def server(tmp_path):
    """Unlike the usual one, it starts without a data folder."""
    with Server(tmp_path / "served") as running:
        running.start()
        yield running


def test_set_up_import_and_upload(server, page, tmp_path):
    drawn = {f"{r}{seed}": phantom_file(r, seed) for r in REGIONS for seed in range(4)}
    files = {f"films/{name}.png": data for name, (data, _) in drawn.items()}
    files["labels.csv"] = "".join(f"{name};{code}\n" for name, (_, code) in drawn.items())
    zipped(tmp_path / "archive.zip", files)
    (tmp_path / "new.png").write_bytes(phantom_file("chest", 100)[0])

    server.set_up_admin(page)
    page.get_by_role("link", name="Import an archive").click()
    page.set_input_files("[name=archive]", tmp_path / "archive.zip")
    page.get_by_label("Everyone who logs in").check()
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Start import").click()
    expect(page.locator(".counts li")).to_have_text(["24 imported"], timeout=120_000)

    page.get_by_role("link", name="Search", exact=True).click()
    page.set_input_files("input[type=file]", tmp_path / "new.png")
    expect(page.locator("#posteriors li").first).to_contain_text("chest, PA")
    expect(page.locator("#neighbours > li")).to_have_count(24)
    expect(page.locator("#neighbours > li").first).to_contain_text("chest, PA")


@pytest.mark.packaging
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_serves_the_demo_from_another_folder(kind, tmp_path, monkeypatch):
    """The dependencies are this environment's. Building needs the package index."""
    pip, target = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site-packages"
    source = f"git+{PROJECT.as_uri()}"
    if kind == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, PROJECT], check=True)
        [source] = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", target, source], check=True)
    monkeypatch.chdir(tmp_path)
    with Server(tmp_path / "data", PYTHONPATH=str(target)) as server:
        where = server.irma("shell", "-v0", "-c", "import features; print(features.__file__)")
        assert where.stdout.startswith(str(target))
        server.start("--demo")
        token = {"Authorization": f"Token {server.irma('create_token', 'guest').stdout.strip()}"}
        for path, text in {
            "/": b"synthetic sample",
            "/static/app.css": b"thumbnail",
            "/static/search/query.css": b"posteriors",
        }.items():
            with urlopen(Request(server.url + path, headers=token)) as response:
                assert text in response.read()


@pytest.mark.packaging
def test_an_editable_install_serves_the_files_of_the_checkout(tmp_path, monkeypatch):
    target = tmp_path / "site-packages"
    install = [sys.executable, "-m", "pip", "--quiet", "install", "--no-deps", "--target", target]
    subprocess.run([*install, "--editable", PROJECT], check=True)
    monkeypatch.chdir(tmp_path)
    program = (
        "from django.contrib.staticfiles.finders import find\n"
        "from django.template.loader import get_template\n"
        "print(find('app.css'), get_template('base.html').origin.name, sep='\\n')"
    )
    shown = Server(tmp_path / "data", PYTHONPATH=str(target)).irma("shell", "-v0", "-c", program)
    expected = [PROJECT / "static/app.css", PROJECT / "templates/base.html"]
    assert list(map(Path, shown.stdout.splitlines())) == expected
