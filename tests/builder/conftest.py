import pytest

from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from tests.server import PASSWORD


@pytest.fixture
def colleague(db):
    return User.objects.create_user("colleague", PASSWORD, Role.DEVELOPER)
