from retrieval.accounts import audit
from retrieval.accounts.models import AuditEntry


def test_entry_outlives_its_user_and_cannot_be_changed(rf, radiologist, admin, as_user):
    request = rf.get("/")
    request.user = radiologist
    audit.record(request, "open study", image=4711)
    radiologist.delete()
    client, entry = as_user(admin), AuditEntry.objects.get(action="open study")

    listed = client.get("/status/audit/", {"image": 4711}).text
    assert "Opened the study of image 4711" in listed
    assert (entry.username, entry.address) == ("radiologist", "127.0.0.1")
    assert client.post("/status/audit/").status_code == 405
    for action in ("change", "delete"):
        url = f"/admin/accounts/auditentry/{entry.pk}/{action}/"
        assert client.post(url, {"post": "yes"}).status_code == 404
