import threading

import pytest
from django.db import OperationalError, connection

from irma_web import readiness
from retrieval.operations import workers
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
        {"name": "default", "images": 8, "held": 0, "experiment": "icons", "state": "ready"}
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
