from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_a_file_that_an_upgrade_replaces_is_served_whole_and_at_once(client, settings, tmp_path):
    settings.STATICFILES_DIRS = [tmp_path]
    (tmp_path / "a.css").write_text("old")
    old = client.head("/static/a.css")
    assert "max-age=0" in old["Cache-Control"]
    cached = {"If-None-Match": old["ETag"]}
    assert client.head("/static/a.css", headers=cached).status_code == 304
    (tmp_path / "a.css").write_text("much newer")
    new = client.head("/static/a.css", headers=cached)
    assert (new.status_code, new["Content-Length"]) == (200, "10")


@pytest.mark.parametrize("path", ["../settings.py", "%2e%2e/settings.py", "search", "a%00", ""])
def test_only_static_files_are_served(client, db, path):
    assert client.get(f"/static/{path}").status_code in (400, 404)


@pytest.mark.parametrize("package", ["features", "irma_web", "retrieval"])
def test_no_template_or_static_file_lies_in_a_package(package):
    suffixes = {".css", ".html", ".ico", ".js", ".svg", ".woff2"}
    paths = list((ROOT / package).rglob("*"))
    assert paths
    assert [p for p in paths if p.suffix in suffixes or p.name in ("static", "templates")] == []
