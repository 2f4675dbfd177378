import io
import re

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.test import Client

from irma_web import readiness


def test_the_top_bar_has_one_more_menu_for_each_higher_role(radiologist, developer, admin, as_user):
    def entries(user):
        bar = as_user(user).get("/jobs/").text.partition('"Main">')[2].partition("</nav>")[0]
        return re.findall(r">(\w+)</(?:a|summary)>", re.sub(r"<ul>.*</ul>", "", bar))

    assert entries(radiologist) == ["Search", "Archive", "Review", "Saved"]
    assert entries(developer) == [*entries(radiologist), "Laboratory"]
    assert entries(admin) == [*entries(developer), "Manage"]


def test_pages_for_admins_alone_share_one_menu(admin, as_user):
    menu = as_user(admin).get("/jobs/").text.partition("Manage</summary>")[2].split("</ul>")[0]
    links = re.findall(r">([\w ]+)</a>", menu)
    assert links == [
        "Import",
        "PACS",
        "Collections",
        "Users",
        "Audit log",
        "Delete a patient",
        "Status",
    ]


def test_pages_carry_the_policy_and_the_disclaimer(db, client):
    response = client.get("/login/")
    assert "default-src 'self'" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert "not a certified medical device" in response.text


def test_health_waits_for_the_warm_up(client, monkeypatch):
    monkeypatch.setattr(readiness, "warm", readiness.threading.Event())
    assert client.get("/healthz").status_code == 503
    readiness.warm.set()
    assert client.get("/healthz").status_code == 200


def test_errors_are_pages_or_json(radiologist, as_user, monkeypatch):
    client = as_user(radiologist)
    client.raise_request_exception = False
    assert "nothing at this address" in client.get("/nowhere/").text
    assert "nothing at this address" in client.get("/api/v1/nowhere/").json()["detail"]
    assert "not allowed" in client.get("/jobs/", headers={"Host": "other.test"}).text
    assert "form has expired" in Client(enforce_csrf_checks=True).post("/login/").text
    monkeypatch.setattr("retrieval.jobs.views.page_of", None)
    assert "went wrong" in client.get("/jobs/").text


def test_only_admins_may_send_more_than_an_image(radiologist, admin, api, settings):
    settings.IRMA_MAX_UPLOAD_BYTES, settings.IRMA_MAX_ARCHIVE_BYTES = 2**10, 2**18

    def post(user, size):
        return api(user).generic("POST", "/api/v1/jobs/1/cancel/", bytes(size)).status_code

    assert [post(radiologist, 2**17), post(admin, 2**17), post(admin, 2**19)] == [413, 404, 413]


def test_large_upload_has_no_name_on_disk(rf, settings, data_folder):
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE, content = 10, b"x" * 100_000
    request = rf.post("/", {"image": ContentFile(content, "a.png")})
    assert request.FILES["image"].read() == content
    assert list(data_folder.iterdir()) == []
    request.close()


def test_storage_overwrites_and_never_shows_half_a_file(data_folder):
    class Broken(ContentFile):
        def chunks(self):
            yield b"half"
            raise OSError("disk full")

    names = [default_storage.save("ab/cd", ContentFile(text)) for text in (b"old", b"new")]
    with pytest.raises(OSError, match="disk full"):
        default_storage.save("ab/cd", Broken(b""))
    assert names == ["ab/cd"] * 2
    assert [file.read_bytes() for file in (data_folder / "files/ab").iterdir()] == [b"new"]


def test_openapi_schema_is_valid_and_complete():
    schema = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=schema)
    assert "/api/v1/jobs/{id}/cancel/" in schema.getvalue()


def test_a_health_check_that_says_not_yet_is_not_logged(client, monkeypatch, caplog):
    monkeypatch.setattr(readiness, "warm", readiness.threading.Event())
    assert client.get("/healthz").status_code == 503
    assert caplog.records == []
