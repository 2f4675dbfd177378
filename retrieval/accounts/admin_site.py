"""Django's admin site in the product's own pages, which write to the audit log."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.apps import apps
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
from retrieval.core.versions import check_seen, version_of

#: The lists that stand side by side as tabs, by their models' names.
TABS = (
    {
        "accounts_user": "Users",
        "auth_group": "Groups",
        "accounts_token": "Tokens",
        "axes_accessattempt": "Failed logins",
    },
    {"archive_collection": "Collections", "archive_category": "Categories"},
)


class AdminSite(admin.AdminSite):
    def has_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.ADMIN)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        for group in TABS:
            tabs = {reverse(f"admin:{name}_changelist"): text for name, text in group.items()}
            for name, (url, heading) in zip(group, tabs.items(), strict=True):
                if request.path.startswith(url):
                    shown = self.get_model_admin(apps.get_model(name.replace("_", ".")))
                    return {"tabs": tabs, "heading": heading, "model_admin": shown}
        return {}

    def index(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """The menu Manage stands in for Django's lists of apps and models."""
        return redirect("admin:accounts_user_changelist")

    app_index = index

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("password-change")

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

    #: The sentence above the list.
    about = ""
    #: What the button that deletes says, and what its question says of the consequences.
    removal, loss = "Delete", ""
    #: Fields whose values stay out of the log.
    unlogged: tuple[str, ...] = ()

    delete_selected_confirmation_template = "admin/delete_confirmation.html"
    show_facets = admin.ShowFacets.NEVER
    sortable_by = ()

    def describe(self, obj: Any) -> str:
        """Names it in the audit log."""
        return f"{self.opts.verbose_name} {obj}"

    def in_question(self, obj: Any) -> str:
        """Names it when the admin is asked whether to delete it."""
        return self.describe(obj)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        """Plain widgets, as Django's own for the admin need its scripts and styles."""
        if db_field.many_to_many:
            kwargs["widget"] = forms.CheckboxSelectMultiple
        return db_field.formfield(**kwargs)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        seen = request.POST.get("seen") or version_of(_stored(context["adminform"].form))
        return super().render_change_form(request, context | {"seen": seen}, *args, **kwargs)

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        if change:
            wanted = {
                field.label: _in_words(field, form.cleaned_data[field.name]) for field in form
            }
            what = f"This {self.opts.verbose_name}"
            check_seen(request.POST.get("seen"), what, _stored(form), wanted)
        return super().save_form(request, form, change)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would list each dependent row, down to every feature of every image."""
        return [self.in_question(obj) for obj in objs], {}, set(), []

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        if not isinstance(form, forms.ModelForm):  # A user's password has a form of its own.
            return "password"
        shown = [name for name in form.fields if add or name in form.changed_data]
        return "; ".join(self._change(form[name], add) for name in shown if "password" not in name)

    def _change(self, field: forms.BoundField, add: bool) -> str:
        label = field.label[0].lower() + field.label[1:]
        if field.name in self.unlogged:
            return label
        old = _in_words(field, field.initial)
        new = _in_words(field, field.form.cleaned_data[field.name])
        return f"{label}: {new}" if add else f"{label}: from {old} to {new}"

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        audit.record(request, "add", what=self.describe(obj), values=message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        if message:
            audit.record(request, "change", what=self.describe(obj), changes=message)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for obj in queryset:
            audit.record(request, "delete", what=self.describe(obj))


def names(objects: Iterable[Any]) -> str:
    return ", ".join(sorted(map(str, objects)))


def _stored(form: forms.BaseForm) -> dict[str, str]:
    return {str(field.label): _in_words(field, field.initial) for field in form}


def _in_words(bound: forms.BoundField, value: Any) -> str:
    field = bound.field
    if isinstance(value, list | QuerySet):
        return names(value) or "none"
    if value in (None, ""):
        return "none"
    if isinstance(field, forms.ModelChoiceField):
        return str(field.to_python(value))
    if isinstance(field, forms.TypedChoiceField):
        return str(dict(field.choices)[value])  # type: ignore[arg-type]
    if isinstance(field.widget, forms.RadioSelect):
        return str(dict(field.widget.choices)[value]).lower()
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)
