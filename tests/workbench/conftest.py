from dataclasses import replace

import pytest

from features.engine.methods import catalogue
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from retrieval.pipeline import experiments
from tests.server import PASSWORD


@pytest.fixture
def new_version(monkeypatch):
    """``new_version(name)`` raises a method's version, as an upgrade would."""

    def forget_plans():
        experiments._built_in.cache_clear()
        experiments._restored.cache_clear()

    def raise_version(name):
        old = catalogue()[name]
        monkeypatch.setitem(catalogue(), name, replace(old, version=old.version + 1))
        forget_plans()

    yield raise_version
    forget_plans()


@pytest.fixture
def colleague(db):
    return User.objects.create_user("colleague", PASSWORD, Role.DEVELOPER)
