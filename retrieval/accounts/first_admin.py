"""The one-time link that creates the first admin. Its key is a file in the data folder."""

from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db.models import QuerySet
from django.urls import reverse
from django.utils.crypto import constant_time_compare

from retrieval.accounts.keys import read_or_create_key
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role


def admins() -> QuerySet[User]:
    """An admin who only has tokens cannot log in, and so does not count."""
    active = User.objects.filter(role=Role.ADMIN, is_active=True)
    return active.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)


def is_needed() -> bool:
    return not admins().exists()


def link() -> str | None:
    """The link's path, or None if there is an admin."""
    if is_needed():
        return reverse("setup", args=[read_or_create_key(_key_file())])
    _key_file().unlink(missing_ok=True)
    return None


def accepts(key: str) -> bool:
    with suppress(FileNotFoundError):
        return constant_time_compare(key, _key_file().read_text()) and is_needed()
    return False


def use_up() -> bool:
    """True for just one of any callers that race."""
    with suppress(FileNotFoundError):
        _key_file().unlink()
        return True
    return False


def _key_file() -> Path:
    return settings.IRMA_DATA_DIR / "setup.key"
