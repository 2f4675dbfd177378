import hashlib
import secrets
from datetime import timedelta
from typing import Any, ClassVar

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import models
from django.utils import timezone

from retrieval.accounts.roles import Role

TOKEN_DAYS = 90
MAX_TOKEN_DAYS = 3650


class UserManager(BaseUserManager["User"]):
    def create_user(
        self, username: str, password: str | None = None, role: Role = Role.RADIOLOGIST
    ) -> "User":
        """Without a password, the user can only use tokens."""
        user = self.model(username=username, role=role)
        user.set_password(password)
        user.full_clean()
        user.save()
        return user

    def create_superuser(self, username: str, password: str | None = None) -> "User":
        return self.create_user(username, password, Role.ADMIN)


class Theme(models.TextChoices):
    DARK = "dark", "dark"
    LIGHT = "light", "light"


class ThumbnailSize(models.TextChoices):
    SMALL = "small", "small"
    MEDIUM = "medium", "medium"
    LARGE = "large", "large"


class User(AbstractBaseUser):
    """The role and ``may_fetch`` decide what a user may do, and groups what they see."""

    username = models.CharField(
        max_length=150, unique=True, validators=[UnicodeUsernameValidator()]
    )
    role = models.PositiveSmallIntegerField(choices=Role, default=Role.RADIOLOGIST)
    groups = models.ManyToManyField(
        Group,
        blank=True,
        related_name="user_set",
        related_query_name="user",
        help_text="A group opens the collections that are restricted to it.",
    )
    is_active = models.BooleanField(
        "active", default=True, help_text="An inactive user's password and tokens do not work."
    )
    may_fetch = models.BooleanField(
        "may fetch from the PACS",
        default=False,
        db_default=False,
        help_text="A link from a viewer then opens any patient's film on the configured servers, "
        "whatever the user's groups. Each search and fetch is in the audit log.",
    )

    # Preferences, which apply to pages only.
    experiment = models.CharField(max_length=50, blank=True)
    result_count = models.PositiveSmallIntegerField("number of results", default=24)
    thumbnail_size = models.CharField(
        max_length=10, choices=ThumbnailSize, default=ThumbnailSize.MEDIUM
    )
    theme = models.CharField(max_length=10, choices=Theme, default=Theme.DARK)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    @property
    def is_staff(self) -> bool:
        return self.is_active and self.role == Role.ADMIN

    is_superuser = is_staff

    def has_perm(self, perm: str, obj: Any = None) -> bool:
        return self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff


class TokenManager(models.Manager["Token"]):
    def issue(
        self, user: User, role: int = Role.RADIOLOGIST, days: int = TOKEN_DAYS, name: str = ""
    ) -> str:
        """Makes a token and returns its secret, of which only a hash is kept."""
        if role > user.role:
            raise ValidationError(
                f"{user} has the role {Role(user.role).label}; a token cannot have a higher one."
            )
        if not 1 <= days <= MAX_TOKEN_DAYS:
            raise ValidationError(f"A token lasts from 1 to {MAX_TOKEN_DAYS} days.")
        secret = f"irma_{secrets.token_hex(24)}"
        expires = timezone.now() + timedelta(days=days)
        self.create(user=user, role=role, name=name, digest=_digest(secret), expires=expires)
        return secret

    def find(self, secret: str) -> "Token | None":
        """The user and the role of the valid token with this secret, in one query."""
        holders = User.objects.raw(
            "SELECT u.*, t.role AS token_role FROM accounts_user u JOIN accounts_token t "
            "ON t.user_id = u.id WHERE t.digest = %s AND t.expires > %s AND u.is_active",
            [_digest(secret), timezone.now()],
        )
        return next((Token(user=user, role=vars(user)["token_role"]) for user in holders), None)


class Token(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100, blank=True)
    role = models.PositiveSmallIntegerField(choices=Role, default=Role.RADIOLOGIST)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created = models.DateTimeField(auto_now_add=True)
    expires = models.DateTimeField()

    objects: ClassVar[TokenManager] = TokenManager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name or f"token {self.pk}"

    @property
    def expired(self) -> bool:
        return self.expires <= timezone.now()


class PatientKeyFingerprint(models.Model):
    """One row: the hash of the key under which this database's patient ids were hashed.

    Under another key, one patient would count as two.
    """

    digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.digest

    @classmethod
    def verify(cls) -> None:
        """Refuses any key but the one that this database was first used with."""
        known, _ = cls.objects.get_or_create(pk=1, defaults={"digest": cls._current()})
        if known.digest != cls._current():
            raise ImproperlyConfigured(
                f"patient.key in {settings.IRMA_DATA_DIR} is not the key of this database. "
                "Restore it from a backup or, if it is lost, run `irma adopt_patient_key`."
            )

    @classmethod
    def adopt(cls) -> None:
        cls.objects.update(digest=cls._current())

    @staticmethod
    def _current() -> str:
        return hashlib.sha256(settings.IRMA_PATIENT_KEY).hexdigest()


def _digest(secret: str) -> str:
    # The secret is random and long, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class AuditEntry(models.Model):
    """Written by ``audit.record``. It names its user in text, and so outlives the account."""

    time = models.DateTimeField(auto_now_add=True, db_index=True)
    username = models.CharField("user", max_length=150, blank=True)
    address = models.TextField(blank=True)
    action = models.CharField(max_length=50)
    details = models.JSONField(default=dict)

    class Meta:
        verbose_name_plural = "audit log"

    def __str__(self) -> str:
        return f"{self.username or 'command line'}: {self.action}"
