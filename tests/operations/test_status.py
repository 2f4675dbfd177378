import threading
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection

from irma_web import readiness
from retrieval.archive.files import original_name
from retrieval.archive.images import delete_images
from retrieval.operations import status as workers
from retrieval.operations.backup.archive import KEYS
from retrieval.operations.status import status
from retrieval.operations.verification import verify
from tests.server import Server
from tests.web.test_access import requests


@pytest.fixture
def warm(monkeypatch):
    monkeypatch.setattr(readiness, "warm", threading.Event())
    return readiness.warm


def states(client):
    return [client.get(url).text.strip() for url in ("/livez", "/healthz", "/readyz")]


def test_only_readiness_follows_the_database_and_the_folder(db, client, warm, settings):
    assert states(client) == ["ok", "starting", "starting"]
    warm.set()
    assert states(client) == ["ok", "ok", "ok"]

    def unreachable(*query):
        raise OperationalError

    with connection.execute_wrapper(unreachable):
        assert states(client) == ["ok", "ok", "database"]
    settings.IRMA_DATA_DIR /= "unmounted"
    assert (client.get("/readyz").status_code, states(client)[2]) == (503, "data folder")


def test_status_tells_of_workers_and_collections(small, admin, api, as_user, settings):
    settings.REDIS_URL = ""

    def faults():
        parts = api(admin).get("/api/v1/status/").json()["parts"]
        return [part["name"] for part in parts if not part["ok"] and "Disk" not in part["name"]]

    assert faults() == ["Workers"]
    workers.report_alive()
    assert faults() == []
    page = as_user(admin).get("/status/")
    assert page.context["collections"] == [
        {"name": "default", "images": 8, "held": 0, "suspicions": 0}
        | {"experiment": "icons", "state": "ready"}
    ]


def test_nul_in_an_address_is_refused(admin, api):
    assert api(admin).get("/api/v1/images/?collection=a%00").status_code == 400


def test_deploy_check_is_clean_behind_tls(tmp_path):
    site = Server(tmp_path / "data", IRMA_HTTPS="true", IRMA_ALLOWED_HOSTS="irma.example.org")
    result = site.irma("check", "--deploy", "--fail-level", "WARNING")
    assert (result.returncode, result.stderr) == (0, "")


def test_options_requests_are_no_server_errors(admin, api):
    client, urls = api(admin), {url for _, url, _ in requests() if url.startswith("/api/")}
    assert max(client.options(url).status_code for url in urls) < 500


@pytest.mark.parametrize("damage", [lambda data: None, lambda data: data[:-99], bytes.swapcase])
def test_damaged_original_is_refused_and_shown_until_it_is_mended(
    small, admin, as_user, settings, damage
):
    image, client = small.images.earliest("pk"), as_user(admin)
    path = settings.MEDIA_ROOT / original_name(image.checksum)
    whole = path.read_bytes()
    path.unlink()
    if left := damage(whole):
        path.write_bytes(left)
    refused = client.get(f"/archive/{image.pk}/original")
    assert (refused.status_code, "missing or damaged" in refused.text) == (409, True)
    assert f"damaged for image {image.pk}." in client.get("/status/").text
    path.write_bytes(whole)
    assert "None has been found missing" in client.get("/status/").text
    assert client.get(f"/archive/{image.pk}/original").getvalue() == whole


def test_status_shows_what_a_check_has_found_until_the_image_is_deleted(small, settings):
    def fault():
        return next(not part["ok"] for part in status()["parts"] if part["name"] == "Originals")

    image = small.images.earliest("pk")
    (settings.MEDIA_ROOT / original_name(image.checksum)).unlink()
    verify()
    assert fault()
    delete_images(small, [image.pk])
    assert not fault()


def test_status_shows_the_last_backup(
    transactional_db, small, admin, as_user, api, tmp_path, data_folder, monkeypatch
):
    client = as_user(admin)
    for name in KEYS:
        (data_folder / name).write_text("key")
    assert "No backup has been made" in client.get("/status/").text
    call_command("backup", tmp_path / "sunday.zip")
    with pytest.raises(CommandError):
        call_command("backup", tmp_path / "sunday.zip" / "monday.zip")
    last = api(admin).get("/api/v1/status/").json()["backup"]
    assert (last["images"], last["old"]) == (small.images.count(), False)
    assert str(tmp_path / "sunday.zip") + "." in client.get("/status/").text
    monkeypatch.setattr(workers, "OLD_BACKUP", timedelta(0))
    assert 'id="backup" class="notice warning"' in client.get("/status/").text
