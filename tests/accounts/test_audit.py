from django.urls import reverse

from retrieval.accounts import audit
from retrieval.accounts.models import AuditEntry


def test_entry_outlives_its_user_and_cannot_be_changed(rf, radiologist, admin, as_user):
    request = rf.get("/")
    request.user = radiologist
    audit.record(request, "open study", image=4711)
    radiologist.delete()
    client, entry = as_user(admin), AuditEntry.objects.get(action="open study")

    listed = client.get(reverse("admin:accounts_auditentry_changelist"), {"q": "4711"}).text
    assert "open study" in listed
    assert (entry.username, entry.address) == ("radiologist", "127.0.0.1")
    for action in ("change", "delete"):
        url = reverse(f"admin:accounts_auditentry_{action}", args=[entry.pk])
        assert client.post(url, {"post": "yes"}).status_code == 403
