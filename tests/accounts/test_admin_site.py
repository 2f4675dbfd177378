"""The admin site keeps an admin, makes access one choice, and says in the log what it did."""

import re

import pytest
from django.contrib.auth.models import Group

from retrieval.accounts.models import AuditEntry, User
from retrieval.accounts.roles import Role
from tests.archive_fixtures import fill
from tests.server import PASSWORD
from tests.workbench.helpers import PCA, save

USERS, COLLECTIONS = "/admin/accounts/user/", "/admin/archive/collection/"


def logged():
    entries = [(e.username, e.action, *e.details.values()) for e in AuditEntry.objects.all()]
    AuditEntry.objects.all().delete()
    return entries


@pytest.mark.parametrize(
    ("page", "fields"),
    [
        ("{}/change/", {"username": "admin", "role": 2, "is_active": "on"}),
        ("{}/change/", {"username": "admin", "role": 3}),
        ("{}/password/", {"usable_password": "false", "unset-password": "1"}),
        ("{}/delete/", {"post": "yes"}),
        ("", {"action": "delete_selected", "post": "yes"}),
    ],
)
def test_the_last_admin_stays(admin, as_user, page, fields):
    def post():
        given = fields | {"_selected_action": admin.pk}
        return as_user(admin).post(USERS + page.format(admin.pk), given)

    User.objects.create_user("robot", None, Role.ADMIN)
    assert "Make another user an admin first" in post().text
    admin.refresh_from_db()
    assert admin.is_staff
    assert admin.check_password(PASSWORD)
    assert logged() == []
    User.objects.create_user("second", PASSWORD, Role.ADMIN)
    assert post().status_code == 302
    assert len(logged()) == 1


def test_a_collection_is_for_everyone_or_for_groups(empty, admin, as_user):
    client, group = as_user(admin), Group.objects.create(name="ward")

    def post(**fields):
        response = client.post(f"{COLLECTIONS}{empty.pk}/change/", {"name": "default"} | fields)
        empty.refresh_from_db()
        return response

    assert "not both" in post(open="True", groups=group.pk).text
    assert (empty.open, empty.groups.count(), logged()) == (True, 0, [])
    post(open="False", groups=group.pk)
    assert (empty.open, empty.groups.get()) == (False, group)
    changes = "seen by: from everyone who logs in to only admins and these groups"
    what = "collection default (0 images)"
    assert {*logged()[0]} == {"admin", "change", what, f"{changes}; groups: from none to ward"}
    post(open="True", groups=group.pk)
    assert (empty.open, empty.groups.count()) == (True, 0)


def test_a_groups_page_gives_and_takes_access(empty, admin, radiologist, as_user):
    client = as_user(admin)
    empty.open = False
    empty.save()
    form = {"name": "ward", "user_set": radiologist.pk, "collections": empty.pk}
    client.post("/admin/auth/group/add/", form)
    page = f"/admin/auth/group/{empty.groups.get(user=radiologist).pk}/"
    assert "group ward (1 member, opens default)" in client.get(f"{page}delete/").text
    logged()
    client.post(f"{page}change/", form | {"user_set": []})
    assert not radiologist.groups.exists()
    assert logged() == [("admin", "change", "group ward", "members: from radiologist to none")]


def test_lists_write_dates_as_the_other_pages_do(admin, as_user):
    client = as_user(admin)
    User.objects.update(last_login="2024-03-09T14:05Z")
    assert "9 Mar 2024, 14:05" in client.get(USERS).text


def test_only_a_deletion_that_happens_is_logged(empty, admin, as_user):
    fill(empty, [0], ["chest", "skull"])
    client, chosen = as_user(admin), {"action": "delete_selected", "_selected_action": empty.pk}
    assert client.post(COLLECTIONS, chosen).status_code == 200
    client.post(COLLECTIONS, {"action": "delete_selected"})
    assert client.post("/networks/experiments/icons/delete/").status_code == 302
    assert logged() == []
    client.post(COLLECTIONS, chosen | {"post": "yes"})
    assert ("admin", "delete", "collection default (2 images)") in logged()


def test_a_users_rights_are_logged_but_no_password(admin, as_user):
    client, secret = as_user(admin), {"password1": PASSWORD, "password2": PASSWORD}
    client.post(f"{USERS}add/", {"username": "kim", "role": 1} | secret)
    page = f"{USERS}{User.objects.get(username='kim').pk}/"
    client.post(f"{page}change/", {"username": "kim", "role": 3, "is_active": "on"})
    client.post(f"{page}password/", secret)
    assert "role: from radiologist to admin" in client.get("/status/audit/").text
    assert [{*entry} - {"admin", "user kim"} for entry in logged()] == [
        {"add", "username: kim; role: radiologist; groups: none; may fetch from the PACS: no"},
        {"change", "role: from radiologist to admin"},
        {"change", "password"},
    ]


def test_failed_logins_are_logged_without_what_was_typed(radiologist, client):
    client.post("/login/", {"username": "radiologist", "password": "wrong"})
    client.post("/login/", {"username": PASSWORD, "password": "radiologist"})
    assert logged() == [("radiologist", "failed login"), ("(unknown)", "failed login")]


def test_a_collections_experiment_and_modalities_are_choices(empty, admin, developer, as_user):
    client, page = as_user(admin), f"{COLLECTIONS}{empty.pk}/change/"
    save("private", PCA, developer)

    def post(**fields):
        response = client.post(page, {"name": "default", "open": "True"} | fields)
        empty.refresh_from_db()
        return response

    for name in "bets", "private":
        assert "not one of the available choices" in post(default_experiment=name).text
    assert "XY is no DICOM modality" in post(modalities="CR, xy").text
    assert (empty.default_experiment, empty.modalities) == ("", [])
    post(default_experiment="euclidean", modalities="cr dx")
    assert (empty.default_experiment, empty.modalities) == ("euclidean", ["CR", "DX"])
    assert 'value="CR, DX"' in client.get(page).text


def test_a_stale_form_asks_before_it_opens_a_collection_again(empty, admin, as_user):
    client, page = as_user(admin), f"{COLLECTIONS}{empty.pk}/change/"
    form = {"name": "default", "open": "True", "description": "Chests"}
    form["seen"] = re.search(r'name="seen" value="(\w+)"', client.get(page).text)[1]
    assert client.post(page, form | {"open": "False"}).status_code == 302
    asked = client.post(page, form)
    empty.refresh_from_db()
    assert (asked.status_code, empty.open) == (409, False)
    assert "Seen by is now “only admins and these groups”" in asked.text
    assert client.post(page, form | {"seen": asked.context["details"]["seen"]}).status_code == 302


def test_pages_are_the_products_own_and_name_what_they_delete(empty, admin, radiologist, as_user):
    fill(empty, [0], ["chest", "skull"])
    client, user = as_user(admin), f"{USERS}{radiologist.pk}/"
    for url in USERS, f"{USERS}add/", f"{user}change/", f"{user}password/", COLLECTIONS:
        text = client.get(url).text
        assert "Manage</summary>" in text
        assert not re.search("static/admin/|algorithm|salt", text)
    assert '<td class="field-size">2</td>' in client.get(COLLECTIONS).text
    question = client.get(f"{COLLECTIONS}{empty.pk}/delete/").text
    assert re.search(r'class="danger"[^>]*>Delete collection default \(2 images\)<', question)
