from collections.abc import Iterable
from typing import Any

from axes.models import AccessAttempt
from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import forms as auth_forms
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from retrieval.accounts import first_admin
from retrieval.accounts.admin_site import AuditedAdmin, names
from retrieval.accounts.models import Token, User
from retrieval.accounts.roles import Role

LAST_ADMIN = "Nobody could administer after that. Make another user an admin first."
HELP = {
    "username": "Letters, digits and @ . + - _ only.",
    "role": "A radiologist searches and proposes labels. A developer also builds and evaluates "
    "search methods, and exports images. An admin sees and manages everything.",
    "groups": "Each opens the collections that are restricted to it. Make one under Groups.",
}


@admin.register(AccessAttempt)
class FailedLoginAdmin(AuditedAdmin):
    about = (
        f"After {settings.AXES_FAILURE_LIMIT} wrong passwords a name is blocked for a while from "
        "that address. Tick it to let the user try again at once."
    )
    removal, loss = "Unblock", "The count of wrong passwords starts again."
    list_display = ["username", "ip_address", "failures_since_start", "attempt_time"]
    list_display_links = None
    fields = ["username"]

    def describe(self, obj: Any) -> str:
        """Without the name, which may be a password that was typed in the wrong field."""
        return f"the failed logins from {obj.ip_address}"

    def in_question(self, obj: Any) -> str:
        return f"the name {obj.username} from {obj.ip_address}"

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_add_permission


@transaction.atomic
def _are_all_admins(users: Iterable[User]) -> bool:
    """The lock keeps two admins from demoting each other at the same moment."""
    admins = set(first_admin.admins().select_for_update().order_by("pk"))
    return bool(admins) and admins <= set(users)


class UserForm(auth_forms.UserChangeForm):
    password = None  # type: ignore[assignment]  # It would show a part of the hash.

    def clean(self) -> None:
        super().clean()
        stays = self.cleaned_data.get("role") == Role.ADMIN and self.cleaned_data.get("is_active")
        if not stays and _are_all_admins([self.instance]):
            raise forms.ValidationError(LAST_ADMIN)


class PasswordForm(auth_forms.AdminPasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if field := self.fields.get("usable_password"):
            field.label = "Logging in with a password"
            field.help_text = "Without one, the user has only tokens or your proxy's login."

    def clean(self) -> None:
        super().clean()
        if not self.cleaned_data["set_usable_password"] and _are_all_admins([self.user]):
            self.add_error("usable_password", LAST_ADMIN)


@admin.register(User)
class UserAdmin(AuditedAdmin, auth_admin.UserAdmin):
    about = (
        "The role decides what a user may do, and the groups which restricted collections they see."
    )
    loss = (
        "Their tokens, queries, teaching sets and proposals go too, for good. The audit log keeps "
        "their name. To stop only their access, untick Active on their page instead."
    )
    form, add_form, change_password_form = UserForm, auth_forms.UserCreationForm, PasswordForm
    add_form_template, change_user_password_template = None, "admin/password.html"
    fieldsets = [(None, {"fields": ["username", "role", "groups", "may_fetch", "is_active"]})]
    add_fieldsets = [
        (None, {"fields": ["username", "password1", "password2", "role", "groups", "may_fetch"]})
    ]
    list_display = ["username", "rights", "member_of", "sees", "last_login"]
    list_filter = filter_horizontal = ()
    empty_value_display = "never"
    search_fields = ["username", "groups__name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups__collections")

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        kwargs["help_text"] = HELP.get(db_field.name, db_field.help_text)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    @admin.display(description="role")
    def rights(self, obj: User) -> str:
        fetches = ", may fetch from the PACS" if obj.may_fetch else ""
        return obj.get_role_display() + fetches if obj.is_active else "inactive"

    @admin.display(description="groups")
    def member_of(self, obj: User) -> str:
        return names(obj.groups.all()) or "none"

    def sees(self, obj: Any) -> str:
        if not obj.is_active or obj.is_staff:
            return "all collections" if obj.is_active else "nothing"
        opened = names({each for group in obj.groups.all() for each in group.collections.all()})
        return f"{opened} and the open collections" if opened else "the open collections"

    def response_add(self, request: HttpRequest, obj: Any, *args: Any) -> HttpResponse:
        """Back to the list, as the first form has asked for everything."""
        return AuditedAdmin.response_add(self, request, obj, *args)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        *question, _ = super().get_deleted_objects(objs, request)
        return *question, [LAST_ADMIN] if _are_all_admins(objs) else []


@admin.register(Token)
class TokenAdmin(AuditedAdmin):
    about = "With a token a program acts in a user's name. Users make theirs on their own page."
    removal, loss = "Revoke", "A program that uses a revoked token is refused from then on."
    fields = ["name", "expires"]
    list_display = ["__str__", "user", "role", "created", "expires"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]

    def describe(self, obj: Token) -> str:
        return f"token {obj.pk} of {obj.user}"

    def in_question(self, obj: Token) -> str:
        return f"the token “{obj}” of {obj.user}"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
