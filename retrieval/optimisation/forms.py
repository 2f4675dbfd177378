"""The forms that start studies. They hold the options of the commands."""

import re

from django import forms
from django.http import HttpRequest

from features.codes import Level
from retrieval.evaluation.forms import CollectionsForm, RunForm, optional_text


class OptimisationForm(RunForm):
    grid = optional_text("Grid", "radius=0:2:0.25 threshold=0,3500")
    weights = optional_text("Step of the weights", "none, or such as 0.05")
    choose_on = optional_text("Choose on", "development")
    report_on = optional_text("Report on", "test, or half the patients")
    seed = forms.IntegerField(label="Seed of the halves", required=False, initial=0, min_value=0)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        for name in ("split", "matrix", "shortlist", "keep_matrix"):
            del self.fields[name]
        self.fields["collection"].label = "Collection"
        self.fields["test_collection"].label = "Collection to report on"
        self.fields["set"].label = "Fixed parameters"

    def clean_grid(self) -> list[str]:
        """Blanks part the axes, except beside the signs within one."""
        return re.sub(r" ?([=,:]) ?", r"\1", " ".join(self.cleaned_data["grid"].split())).split()


class ReproductionForm(CollectionsForm):
    level = forms.ChoiceField(
        choices=[("", "as in each paper"), *((level.value, level.value) for level in Level)],
        required=False,
    )
    sources = RunForm.declared_fields["sources"]

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        del self.fields["test_collection"]
        self.fields["collection"].label = "Collection"
