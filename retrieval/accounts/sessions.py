"""Django's sessions and logins, which every page reads, with their two look-ups in plain SQL."""

from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.contrib.sessions.backends import db
from django.db import connection
from django.utils import timezone

from retrieval.accounts.models import User
from retrieval.core.sql import select


class SessionStore(db.SessionStore):
    def load(self) -> dict[str, Any]:
        found = select(
            "SELECT session_data FROM django_session WHERE session_key = %s AND expire_date > %s",
            self.session_key,
            connection.ops.adapt_datetimefield_value(timezone.now()),
        )
        # Django also forgets a key that names no session, so that nobody can choose their own.
        return self.decode(found[0][0]) if found else super().load()


class Backend(ModelBackend):
    def get_user(self, user_id: int) -> User | None:
        users = User.objects.raw("SELECT * FROM accounts_user WHERE id = %s", [user_id])
        return next(filter(self.user_can_authenticate, users), None)
