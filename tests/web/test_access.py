"""Walks every URL of the URLconf as a visitor and as each role."""

import uuid
from itertools import product

import pytest
from django.urls import NoReverseMatch, get_resolver, reverse
from django.urls.resolvers import URLResolver

from tests.access import ADMIN, ANYONE, LEAST_ROLE, RADIOLOGIST

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
# Values for a URL's parameters, which name nothing that exists.
VALUES = ["987654", uuid.UUID(int=1), "a" * 64, "accounts"]


def patterns(resolver, prefix=""):
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            namespace = f"{entry.namespace}:" if entry.namespace else ""
            yield from patterns(entry, prefix + namespace)
        elif entry.name or prefix != "admin:":
            yield f"{prefix}{entry.name}", entry.pattern


def address(name, pattern):
    for values in product(VALUES, repeat=pattern.regex.groups):
        try:
            return reverse(name, args=values)
        except NoReverseMatch:
            continue
    raise AssertionError(f"VALUES has nothing that fits the URL {name}: {pattern}")


def requests():
    for name, pattern in patterns(get_resolver()):
        admin = name.startswith("admin:")
        least = ADMIN if admin else LEAST_ROLE.get(name, RADIOLOGIST)
        for method in METHODS[:2] if admin else METHODS:
            role = least.get(method, least["*"]) if isinstance(least, dict) else least
            yield method, address(name, pattern), role


def is_refusal(response):
    target = response.headers.get("Location", "")
    # The admin's logout sends others to its index, which refuses them.
    to_login = target.startswith(("/login/", "/admin/login/")) or target == "/admin/"
    return response.status_code in (401, 403) or to_login


def mistakes(role, client):
    for method, url, least in requests():
        if role == ADMIN and url.startswith("/admin/"):
            continue  # It refuses even admins some things, such as adding a token.
        if role >= least and url == "/logout/":
            continue
        response = client.generic(method, url)
        # A method that a view lacks may be turned down before the role is looked at.
        lacking = role != ANYONE and response.status_code == 405
        if not lacking and is_refusal(response) != (role < least):
            yield f"{method} {url}: {response.status_code}"


def test_table_lists_exactly_the_urls():
    names = {name for name, _ in patterns(get_resolver()) if not name.startswith("admin:")}
    assert names == set(LEAST_ROLE)


def test_only_login_setup_and_health_are_public():
    assert {name for name, role in LEAST_ROLE.items() if role == ANYONE} == {
        "healthz",
        "livez",
        "readyz",
        "login",
        "setup",
    }


def test_visitor_is_refused_everywhere_else(db, client):
    assert list(mistakes(ANYONE, client)) == []


@pytest.mark.parametrize("name", ["radiologist", "developer", "admin"])
def test_each_role_reaches_just_its_urls(request, as_user, name):
    user = request.getfixturevalue(name)
    assert list(mistakes(user.role, as_user(user))) == []


def test_weak_token_of_an_admin_is_refused_what_its_role_is(admin, api):
    client = api(admin, RADIOLOGIST)
    for method, url, least in requests():
        if least > RADIOLOGIST:
            response = client.generic(method, url)
            assert is_refusal(response) or response.status_code == 405, f"{method} {url}"


def test_admin_opens_every_list_of_the_admin_site(admin, as_user):
    client = as_user(admin)
    lists = [reverse(name) for name, _ in patterns(get_resolver()) if name.endswith("_changelist")]
    assert {client.get(url, follow=True).status_code for url in ["/admin/", *lists]} == {200}
