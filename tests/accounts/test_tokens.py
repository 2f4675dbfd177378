import re

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from retrieval.accounts.models import Token, User
from retrieval.accounts.roles import Role

JOBS = "/api/v1/jobs/"


def status(secret):
    return Client().get(JOBS, headers={"Authorization": f"Token {secret}"}).status_code


def test_command_prints_only_a_token_of_the_lowest_role(admin, capsys):
    call_command("create_token", "admin")
    secret = capsys.readouterr().out.removesuffix("\n")
    assert Token.objects.find(secret).role == Role.RADIOLOGIST
    assert secret not in str(Token.objects.values().get())
    assert status(secret) == 200


def test_command_creates_a_user_who_has_no_password(db):
    call_command("create_token", "robot", "--role", "developer")
    user = User.objects.get()
    assert (user.role, user.has_usable_password()) == (Role.DEVELOPER, False)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["radiologist", "--role", "admin"], "cannot have a higher"),
        (["two words"], "valid username"),
        (["robot", "--days", "0"], "from 1 to"),
    ],
)
def test_command_refuses_and_creates_nothing(radiologist, arguments, reason):
    with pytest.raises(CommandError, match=reason):
        call_command("create_token", *arguments)
    assert (User.objects.count(), Token.objects.count()) == (1, 0)


def test_wrong_expired_and_inactive_tokens_are_refused(radiologist, developer):
    expired, inactive = Token.objects.issue(radiologist), Token.objects.issue(developer)
    radiologist.tokens.update(expires=timezone.now())
    User.objects.filter(pk=developer.pk).update(is_active=False)
    assert [status(secret) for secret in (expired, inactive, "é", "")] == [401] * 4


def test_token_loses_power_with_its_user(admin, api):
    client = api(admin)
    assert client.get("/admin/accounts/user/").status_code == 200
    User.objects.update(role=Role.DEVELOPER)
    assert client.get("/admin/", follow=True).status_code == 403


def test_token_costs_one_query(radiologist, api, django_assert_num_queries):
    client = api(radiologist)
    with django_assert_num_queries(2):  # The other one counts the jobs.
        assert client.get(JOBS).status_code == 200


def test_token_cannot_make_tokens(admin, api):
    response = api(admin, Role.RADIOLOGIST).post("/account/", {"role": 3, "days": 9})
    assert (response.status_code, Token.objects.count()) == (403, 1)


def test_user_makes_and_revokes_only_own_tokens(radiologist, developer, as_user):
    client = as_user(radiologist)
    assert "valid choice" in client.post("/account/", {"role": 2, "days": 9}).text
    secret = re.search(r"irma_\w+", client.post("/account/", {"role": 1, "days": 9}).text)[0]
    revoke = f"/account/tokens/{Token.objects.get().pk}/revoke/"
    assert secret not in client.get("/account/").text
    assert as_user(developer).post(revoke).status_code == 404
    assert status(secret) == 200
    client.post(revoke)
    assert status(secret) == 401


def test_rate_limit_is_per_user_and_minute(radiologist, developer, api, settings, monkeypatch):
    settings.IRMA_REQUESTS_PER_MINUTE = 2
    clock = [100.0]
    monkeypatch.setattr("retrieval.accounts.api.time.monotonic", lambda: clock[0])
    responses = [api(radiologist).get(JOBS) for _ in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert responses[2]["Retry-After"] == "60"
    assert api(developer).get(JOBS).status_code == 200
    clock[0] += 60
    assert api(radiologist).get(JOBS).status_code == 200
