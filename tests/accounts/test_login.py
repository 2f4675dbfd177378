import pytest
from django.contrib.auth.models import Group
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from retrieval.accounts import first_admin
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from tests.server import PASSWORD

pytestmark = pytest.mark.django_db


def new_user(name, password=PASSWORD):
    return {"username": name, "password1": password, "password2": password}


def log_in(name, password=PASSWORD):
    return Client().post("/login/", {"username": name, "password": password}).status_code


def test_setup_link_creates_one_admin_and_logs_in(client):
    link = first_admin.link()
    assert "too short" in client.post(link, new_user("first", "abc")).text
    client.post(link, new_user("first"))
    assert client.get("/admin/accounts/user/").status_code == 200
    assert Client().post(link, new_user("second")).status_code == 404
    assert [(user.username, user.role) for user in User.objects.all()] == [("first", Role.ADMIN)]
    assert first_admin.link() is None


def test_setup_needs_the_key(client):
    assert client.post("/setup/guess/", new_user("first")).status_code == 404
    key = first_admin.link().split("/")[2]
    assert client.post("/setup/guéss/", new_user("first")).status_code == 404
    assert key not in client.get("/login/").text
    assert not User.objects.exists()


def test_setup_link_ends_when_an_admin_can_log_in(client):
    User.objects.create_user("robot", role=Role.ADMIN)
    link = first_admin.link()
    assert client.get(link).status_code == 200
    User.objects.create_superuser("person", PASSWORD)
    assert client.get(link).status_code == 404


def test_wrong_passwords_lock_out_only_that_name(radiologist, developer):
    assert [log_in("radiologist", "wrong") for _ in range(5)] == [200] * 4 + [429]
    assert (log_in("radiologist"), log_in("developer")) == (429, 302)


def test_admin_lists_failed_logins_in_plain_words(admin, radiologist, as_user):
    log_in("radiologist", "wrong")
    client = as_user(admin)
    listed = "/admin/axes/accessattempt/"
    assert f'href="{listed}">Failed logins' in client.get("/admin/", follow=True).text
    assert "radiologist" in client.get(listed).text


def test_admin_has_no_login_form_of_its_own(admin, client):
    response = client.post("/admin/login/", {"username": "admin", "password": PASSWORD})
    assert response.url == "/login/?next=/admin/"
    assert client.get("/jobs/").status_code == 302


def test_expired_session_sends_the_whole_page_to_the_login(client):
    headers = {"HX-Request": "true", "HX-Current-URL": "http://testserver/jobs/1/"}
    response = client.get("/jobs/1/progress/", headers=headers)
    assert response["HX-Redirect"] == "/login/?next=/jobs/1/"


def test_a_session_ends_at_its_time(radiologist, as_user):
    client = as_user(radiologist)
    assert client.get("/queries/").status_code == 200
    Session.objects.update(expire_date=timezone.now())
    assert client.get("/queries/").status_code == 302


def test_a_session_follows_its_users_role_and_ends_with_the_account(admin, as_user):
    client = as_user(admin)
    assert "Audit log" in client.get("/queries/").text
    User.objects.update(role=Role.RADIOLOGIST)
    assert "Audit log" not in client.get("/queries/").text
    User.objects.update(is_active=False)
    assert client.get("/queries/").status_code == 302


def test_password_change_ends_other_sessions(radiologist, as_user):
    here, elsewhere, new = as_user(radiologist), as_user(radiologist), "axial-supine-77"
    form = {"old_password": PASSWORD, "new_password1": new, "new_password2": new}
    assert "has been changed" in here.post("/account/password/", form, follow=True).text
    assert elsewhere.get("/account/").status_code == 302
    assert log_in("radiologist", new) == 302


def test_admin_adds_a_user_with_role_and_group(admin, as_user):
    client = as_user(admin)
    client.post("/admin/auth/group/add/", {"name": "Thorax"})
    form = {**new_user("new"), "role": Role.DEVELOPER, "groups": [Group.objects.get().pk]}
    assert client.post("/admin/accounts/user/add/", form, follow=True).status_code == 200
    user = User.objects.get(groups__name="Thorax")
    assert (user.role, user.is_staff, log_in("new")) == (Role.DEVELOPER, False, 302)
