from typing import Any

from django import forms
from django.contrib.auth.forms import BaseUserCreationForm

from retrieval.accounts.models import MAX_TOKEN_DAYS, TOKEN_DAYS, User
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
