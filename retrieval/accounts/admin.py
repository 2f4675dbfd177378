from typing import Any

from axes.admin import AccessAttemptAdmin
from axes.models import AccessAttempt
from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group
from django.db.models import ManyToManyField
from django.http import HttpRequest

from retrieval.accounts.models import AuditEntry, Token, User

admin.site.register(AccessAttempt, AccessAttemptAdmin)
admin.site.unregister(Group)


@admin.register(Group)
class GroupAdmin(admin.ModelAdmin):
    """Groups carry no permissions here: roles do."""

    fields = ["name"]
    ordering = ["name"]
    search_fields = ["name"]


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):
    fieldsets = [(None, {"fields": ["username", "password", "role", "groups", "is_active"]})]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "role", "groups"]})]
    list_display = ["username", "role", "is_active", "last_login"]
    list_filter = ["role", "is_active", "groups"]
    search_fields = ["username"]
    filter_horizontal = []
    formfield_overrides = {ManyToManyField: {"widget": forms.CheckboxSelectMultiple}}


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):
    """Deleting a token revokes it."""

    list_display = ["__str__", "user", "role", "created", "expires"]
    list_select_related = ["user"]
    readonly_fields = ["user", "role", "created"]
    search_fields = ["name", "user__username"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


@admin.register(AuditEntry)
class AuditAdmin(admin.ModelAdmin):
    """Nobody changes the log."""

    list_display = ["time", "username", "action", "details", "address"]
    list_display_links = None
    list_filter = ["action", "time"]
    search_fields = ["username", "details"]
    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission
