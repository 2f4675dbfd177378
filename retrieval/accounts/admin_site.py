"""The admin site, and the base of its pages, which writes to the audit log."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.decorators import method_decorator

from retrieval.accounts import audit
from retrieval.accounts.roles import Role, has_role


class AdminSite(admin.AdminSite):
    site_header = site_title = "IRMA admin"
    index_title = "Users, collections and categories"

    def has_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.ADMIN)

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """There is one login form, so there is one to throttle."""
        if self.has_permission(request):
            return redirect("admin:index")
        if request.user.is_authenticated:
            raise PermissionDenied
        return redirect_to_login(request.GET.get("next", reverse("admin:index")))


class AuditedAdmin(admin.ModelAdmin):
    """Django calls the ``log_`` methods only for what it really does."""

    #: Fields whose values stay out of the log.
    unlogged: tuple[str, ...] = ()

    def describe(self, obj: Any) -> str:
        return f"{self.opts.verbose_name} {obj}"

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        if not isinstance(form, forms.ModelForm):  # A user's password has a form of its own.
            return "password"
        names = [name for name in form.fields if add or name in form.changed_data]
        return "; ".join(self._change(form[name], add) for name in names if "password" not in name)

    def _change(self, field: forms.BoundField, add: bool) -> str:
        label = str(field.label).lower()
        if field.name in self.unlogged:
            return label
        old = _in_words(field.field, field.initial)
        new = _in_words(field.field, field.form.cleaned_data[field.name])
        return f"{label}: {new}" if add else f"{label}: from {old} to {new}"

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        audit.record(request, "add", what=self.describe(obj), values=message)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        if message:
            audit.record(request, "change", what=self.describe(obj), changes=message)
        return super().log_change(request, obj, message)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for obj in queryset:
            audit.record(request, "delete", what=self.describe(obj))
        return super().log_deletions(request, queryset)


def _in_words(field: forms.Field, value: Any) -> str:
    if isinstance(value, list | QuerySet):
        return ", ".join(sorted(map(str, value))) or "none"
    if value in (None, ""):
        return "none"
    if isinstance(field, forms.TypedChoiceField):
        return str(dict(field.choices)[value])  # type: ignore[arg-type]
    if isinstance(field.widget, forms.RadioSelect):
        return str(dict(field.widget.choices)[value]).lower()
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)
