"""The page of a user's preferences."""

from typing import cast

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from retrieval.accounts.models import User
from retrieval.pipeline.experiments import visible

MOST_RESULTS = 200


class PreferencesForm(forms.ModelForm):
    experiment = forms.ChoiceField(required=False, help_text="For new searches.")
    result_count = forms.IntegerField(
        label="Number of results", min_value=1, max_value=MOST_RESULTS
    )

    class Meta:
        model = User
        fields = ["experiment", "result_count", "thumbnail_size", "theme"]


@require_http_methods(["GET", "HEAD", "POST"])
def preferences(request: HttpRequest) -> HttpResponse:
    user = User.objects.get(pk=cast(User, request.user).pk)
    form = PreferencesForm(request.POST or None, instance=user)
    names = [(each.name, each.name) for each in visible(request) if not each.obstacle]
    cast(forms.ChoiceField, form.fields["experiment"]).choices = [
        ("", "the collection's own"),
        *names,
    ]
    if not form.is_valid():
        return render(request, "search/preferences.html", {"form": form})
    user.save(update_fields=form.Meta.fields)
    messages.success(request, "Your preferences are saved.")
    return redirect("preferences")
