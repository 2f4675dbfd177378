"""The pages for logging in, the first admin and a user's own account."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import BaseUserCreationForm
from django.contrib.messages.views import SuccessMessageMixin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from retrieval.accounts import audit, first_admin
from retrieval.accounts.middleware import refusal
from retrieval.accounts.models import MAX_TOKEN_DAYS, TOKEN_DAYS, Token, User
from retrieval.accounts.roles import Role


class FirstAdminForm(BaseUserCreationForm):
    class Meta:
        model = User
        fields = ["username"]
        widgets = {"username": forms.TextInput({"autocomplete": "username"})}


class TokenForm(forms.Form):
    name = forms.CharField(label="What it is for", max_length=100, required=False)
    role = forms.TypedChoiceField(coerce=int)
    days = forms.IntegerField(
        label="Days until it expires", min_value=1, max_value=MAX_TOKEN_DAYS, initial=TOKEN_DAYS
    )

    def __init__(self, data: Any, user: User) -> None:
        super().__init__(data, label_suffix="")
        roles = [(role.value, role.label) for role in Role if role <= user.role]
        self.fields["role"].choices = roles  # type: ignore[attr-defined]


class Login(auth_views.LoginView):
    template_name = "accounts/login.html"
    extra_context = {"needs_admin": first_admin.is_needed}

    def form_invalid(self, form: Any) -> HttpResponse:
        audit.refused(self.request)  # Someone else may still be logged in.
        return super().form_invalid(form)


class PasswordChange(SuccessMessageMixin, auth_views.PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("account")
    success_message = "Your password has been changed."

    def form_invalid(self, form: Any) -> HttpResponse:
        audit.refused(self.request)
        return super().form_invalid(form)


@login_not_required
@never_cache
def setup(request: HttpRequest, key: str) -> HttpResponse:
    if first_admin.accepts(key):
        form = FirstAdminForm(request.POST or None, instance=User(role=Role.ADMIN))
        if not form.is_valid():
            return render(request, "accounts/setup.html", {"form": form})
        if first_admin.use_up():
            login(request, form.save(), "retrieval.accounts.sessions.Backend")
            return redirect("/")
    return refusal(request, 404, "This set-up link is incomplete or has been used.")


@never_cache
def account(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = TokenForm(request.POST or None, user)
    secret = Token.objects.issue(user, **form.cleaned_data) if form.is_valid() else None
    if secret:
        role = Role(form.cleaned_data["role"]).label
        audit.record(request, "add", what=f"token of {user}", values=f"role: {role}")
    else:
        audit.refused(request)
    context = {"form": form, "secret": secret, "tokens": user.tokens.all()}
    return render(request, "accounts/account.html", context)


@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    get_object_or_404(Token, pk=pk, user=request.user).delete()
    audit.record(request, "delete", what=f"token {pk} of {request.user}")
    messages.success(request, "The token has been revoked.")
    return redirect("account")
