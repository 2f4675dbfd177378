import csv
import io
import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command
from django.urls import get_resolver
from django.utils import timezone

import retrieval
from retrieval.accounts.models import AuditEntry, User
from retrieval.archive.models import Image
from retrieval.operations import audit
from retrieval.operations.audit import audit_command, delete_expired
from retrieval.operations.sentences import SENTENCES, sentence
from tests.archive_fixtures import phantom_file
from tests.server import PASSWORD
from tests.web.test_access import address, patterns


def logged():
    entries = list(AuditEntry.objects.order_by("pk"))
    AuditEntry.objects.all().delete()
    return [
        (e.username, e.action, e.details.get("image", e.details.get("images"))) for e in entries
    ]


def upload():
    file = io.BytesIO(phantom_file("chest", 50)[0])
    file.name = "Doe_Jane.png"
    return {"image": file}


def test_tables_name_only_urls_that_exist():
    named = {*audit.READS, *audit.READS_OF_AN_IMAGE, *audit.WRITES}
    assert named - set(get_resolver().reverse_dict) == set()


def test_pages_log_views_and_queries_but_no_thumbnail_or_refusal(small, radiologist, client):
    pk = Image.objects.earliest("pk").pk
    client.post("/login/", {"username": "radiologist", "password": PASSWORD})
    for path in "", f"{pk}/", f"{pk}/thumbnail.jpg", f"{pk}/original", "999999/":
        client.get(f"/archive/{path}")
    client.get("/")
    client.get("/", {"image": pk})
    client.post("/", upload())
    assert "Doe" not in str(AuditEntry.objects.values())
    expected = [("log in", None), ("browse", None), ("view", pk), ("query", pk), ("query", None)]
    assert logged() == [("radiologist", *entry) for entry in expected]


def test_api_logs_each_action_once(small, admin, api):
    client, pk = api(admin), Image.objects.earliest("pk").pk
    client.post("/api/v1/queries/", upload())
    client.get(f"/archive/{pk}/original").getvalue()
    client.get("/api/v1/labels.csv").getvalue()
    client.post("/api/v1/labels/", {"labels": {pk: ["hand"]}}, format="json")
    client.delete(f"/api/v1/images/{pk}/")
    assert [entry[1:] for entry in logged()] == [
        ("query", None),
        ("export", pk),
        ("export", None),
        ("relabel", [pk]),
        ("delete images", [pk]),
    ]


def test_admin_site_and_commands_are_logged(admin, radiologist, as_user):
    as_user(admin).post(f"/admin/accounts/user/{radiologist.pk}/delete/", {"post": "yes"})
    for name in "backup", "status", "create_token", "no_such_command":
        audit_command(name)
    assert logged() == [("admin", "delete", None), ("", "export", None), ("", "command", None)]


def test_export_keeps_text_inert_and_old_entries_expire(admin, as_user, settings):
    as_user(User.objects.create_user("@SUM")).get("/archive/")
    audit_command("backup")
    AuditEntry.objects.filter(action="export").update(time=timezone.now() - timedelta(days=9))
    client, since = as_user(admin), timezone.localdate() - timedelta(days=1)
    assert client.get("/status/audit.csv?since=soon").status_code == 400
    text = client.get("/status/audit.csv", {"since": since}).getvalue().decode("utf-8-sig")
    rows = [(row["user"], row["details"]) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [("'@SUM", "path=/archive/"), ("admin", "path=/status/audit.csv")]

    def commands():
        call_command("export_audit", stdout=(out := io.StringIO()))
        return out.getvalue().count("command=backup")

    delete_expired()
    assert commands() == 1
    settings.IRMA_AUDIT_DAYS = 8
    delete_expired()
    assert commands() == 0


def test_every_action_has_a_sentence():
    source = "".join(path.read_text() for path in Path(retrieval.__file__).parent.rglob("*.py"))
    actions = set(re.findall(r'audit\.record\(\s*\w[\w.]*, "([^"]+)"', source))
    actions |= {*audit.READS.values(), *audit.WRITES.values(), *audit.COMMANDS.values()}
    assert {"state patient", "correct filing", "search PACS"} < actions
    assert actions - {"", *SENTENCES} == set()


def test_every_logged_address_gives_a_whole_sentence():
    for name, pattern in patterns(get_resolver()):
        actions = {audit.READS.get(name), audit.WRITES.get(name, "change"), "delete"}
        for action in actions - {None, ""}:
            text = sentence(AuditEntry(action=action, details={"path": address(name, pattern)}))
            assert re.fullmatch(r"[A-Z]\S*( [^\s{}=,.]\S*)+\.", text), text


@pytest.mark.parametrize(
    ("action", "details", "text"),
    [
        ("view", {"path": "/archive/7/", "image": 7}, "Opened image 7."),
        ("query", {"path": "/", "image": 7}, "Searched for similar images, with image 7."),
        ("delete patient", {"images": [3, 4]}, "Deleted a patient, with 2 images (3, 4)."),
        ("relabel", {"undo": 5}, "Undid change 5 under Review."),
        ("change", {"what": "user {kim}", "changes": "password"}, "Changed user {kim} (password)."),
        ("export", {"command": "backup"}, "Started a backup."),
        ("export", {"cohort": 2, "notes": False, "images": [9]}, "Made export 2 of image 9."),
    ],
)
def test_an_entry_reads_as_a_sentence(action, details, text):
    assert sentence(AuditEntry(action=action, details=details)) == text


def test_the_log_is_filtered_by_image_user_kind_and_day(admin, as_user):
    details = [{"image": 7}, {"images": [7, 9]}, {"at": [1, 7]}, {"images": [1, 7, 9]}]
    details += [{"image": 17}, {"images": [70, 17]}, {"query": 7}, {"images": [1], "undo": 7}]
    made = [AuditEntry.objects.create(username="kim", action="view", details=d) for d in details]
    other = AuditEntry.objects.create(username="lee", action="delete images", details=details[0])
    client, yesterday = as_user(admin), timezone.localdate() - timedelta(days=1)

    def found(**given):
        return [entry for entry, _ in client.get("/status/audit/", given).context["rows"]][::-1]

    assert found(image=7) == [*made[:4], other]
    assert found(image=7, user="KIM", since=yesterday) == made[:4]
    assert found(kind="Deletions") == [other]
    assert found(until=yesterday) == found(image="x") == []
    exported = client.get("/status/audit.csv", {"user": "lee"}).getvalue().decode("utf-8-sig")
    assert [row["what"] for row in csv.DictReader(io.StringIO(exported))] == ["Deleted image 7."]
