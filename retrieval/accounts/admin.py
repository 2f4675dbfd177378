from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group
from django.http import HttpRequest

from retrieval.accounts.models import Token, User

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
    filter_horizontal = ["groups"]


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):
    """Deleting a token revokes it."""

    list_display = ["__str__", "user", "role", "created", "expires"]
    list_select_related = ["user"]
    readonly_fields = ["user", "role", "created"]
    search_fields = ["name", "user__username"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
