import csv
import io
from datetime import timedelta

from django.core.management import call_command
from django.urls import get_resolver
from django.utils import timezone

from retrieval.accounts.models import AuditEntry, User
from retrieval.archive.models import Image
from retrieval.operations import audit
from retrieval.operations.audit import audit_command, delete_expired
from tests.archive_fixtures import phantom_file
from tests.server import PASSWORD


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
