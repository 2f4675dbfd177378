from collections.abc import Iterable
from typing import Any

from axes.admin import AccessAttemptAdmin
from axes.models import AccessAttempt
from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import ManyToManyField
from django.http import HttpRequest

from retrieval.accounts import first_admin
from retrieval.accounts.admin_site import AuditedAdmin
from retrieval.accounts.models import AuditEntry, Token, User
from retrieval.accounts.roles import Role

LAST_ADMIN = "Nobody could administer after that. Make another user an admin first."

admin.site.unregister(Group)


@admin.register(AccessAttempt)
class FailedLoginAdmin(AuditedAdmin, AccessAttemptAdmin):
    def describe(self, obj: Any) -> str:
        """Without the name, which may be a password that was typed in the wrong field."""
        return f"the failed logins from {obj.ip_address}"


@admin.register(Group)
class GroupAdmin(AuditedAdmin):
    """Groups carry no permissions here: roles do."""

    fields = ["name"]
    ordering = ["name"]
    search_fields = ["name"]


@transaction.atomic
def _are_all_admins(users: Iterable[User]) -> bool:
    """The lock keeps two admins from demoting each other at the same moment."""
    admins = set(first_admin.admins().select_for_update().order_by("pk"))
    return bool(admins) and admins <= set(users)


class UserForm(auth_forms.UserChangeForm):
    def clean(self) -> None:
        super().clean()
        stays = self.cleaned_data.get("role") == Role.ADMIN and self.cleaned_data.get("is_active")
        if not stays and _are_all_admins([self.instance]):
            raise forms.ValidationError(LAST_ADMIN)


class PasswordForm(auth_forms.AdminPasswordChangeForm):
    def clean(self) -> None:
        super().clean()
        if not self.cleaned_data["set_usable_password"] and _are_all_admins([self.user]):
            self.add_error("usable_password", LAST_ADMIN)


@admin.register(User)
class UserAdmin(AuditedAdmin, auth_admin.UserAdmin):
    form = UserForm
    change_password_form = PasswordForm
    fieldsets = [
        (None, {"fields": ["username", "password", "role", "groups", "may_fetch", "is_active"]})
    ]
    add_fieldsets = [
        (None, {"fields": ["username", "password1", "password2", "role", "groups", "may_fetch"]})
    ]
    list_display = ["username", "role", "may_fetch", "is_active", "last_login"]
    list_filter = ["role", "may_fetch", "is_active", "groups"]
    search_fields = ["username"]
    filter_horizontal = []
    formfield_overrides = {ManyToManyField: {"widget": forms.CheckboxSelectMultiple}}

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        listed, counts, forbidden, protected = super().get_deleted_objects(objs, request)
        return listed, counts, forbidden, [LAST_ADMIN] if _are_all_admins(objs) else protected


@admin.register(Token)
class TokenAdmin(AuditedAdmin):
    """Deleting a token revokes it."""

    list_display = ["__str__", "user", "role", "created", "expires"]
    list_select_related = ["user"]
    readonly_fields = ["user", "role", "created"]
    search_fields = ["name", "user__username"]

    def describe(self, obj: Token) -> str:
        return f"token {obj.pk} of {obj.user}"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


@admin.register(AuditEntry)
class AuditAdmin(admin.ModelAdmin):
    """Nobody changes the log."""

    list_display = ["time", "username", "action", "in_words", "address"]
    list_display_links = None
    list_filter = ["action", "time"]
    search_fields = ["username", "details"]
    show_full_result_count = False

    @admin.display(description="details")
    def in_words(self, entry: AuditEntry) -> str:
        return ", ".join(f"{name}: {value}" for name, value in entry.details.items())

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission
