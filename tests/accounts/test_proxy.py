from ipaddress import ip_network

import pytest
from django.test import Client

from irma_web.checks import check_configuration
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role

PROXY = "192.0.2.7"


@pytest.fixture
def proxy(settings, db):
    settings.IRMA_PROXY_ADDRESSES = [ip_network(PROXY)]
    settings.IRMA_PROXY_USER_HEADER = "X-Remote-User"
    return Client(enforce_csrf_checks=True, REMOTE_ADDR=PROXY)


def visit(client, name, **more):
    return client.get("/account/", headers={"X-Remote-User": name}, **more)


def test_header_means_nothing_by_default(admin, client):
    assert visit(client, "admin").status_code == 302


def test_only_the_proxy_signs_on_and_only_for_that_request(proxy, admin):
    assert visit(proxy, "admin").context["user"] == admin
    assert proxy.get("/account/").status_code == 302
    elsewhere = {"REMOTE_ADDR": "192.0.2.8", "HTTP_X_FORWARDED_FOR": PROXY}
    assert visit(proxy, "admin", **elsewhere).status_code == 302


def test_forms_and_the_api_still_need_their_csrf_token(proxy, admin):
    for url in "/account/", "/api/v1/patients/delete/":
        assert proxy.post(url, headers={"X-Remote-User": "admin"}).status_code == 403


def test_strangers_get_the_lowest_role_only_if_that_is_asked_for(proxy, settings):
    name = "jörg".encode().decode("latin-1")
    assert visit(proxy, name).status_code == 403
    settings.IRMA_PROXY_CREATES_USERS = True
    user = visit(proxy, name).context["user"]
    assert (user.username, user.role, user.has_usable_password()) == (
        "jörg",
        Role.RADIOLOGIST,
        False,
    )
    assert visit(proxy, "admin, jörg").status_code == 403
    User.objects.update(is_active=False)
    assert visit(proxy, name).status_code == 403


def test_client_address_is_the_one_that_the_proxy_saw(proxy, admin):
    response = visit(proxy, "admin", HTTP_X_FORWARDED_FOR="198.51.100.1, 203.0.113.5")
    assert response.wsgi_request.META["REMOTE_ADDR"] == "203.0.113.5"


@pytest.mark.parametrize("networks", [[], ["0.0.0.0/0"]])
def test_header_from_anywhere_is_a_configuration_error(proxy, settings, networks):
    settings.IRMA_PROXY_ADDRESSES = list(map(ip_network, networks))
    assert [problem.id for problem in check_configuration()] == ["irma.E010"]
