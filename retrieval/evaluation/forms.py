"""The forms that start a run and import a matrix. ``choices`` reads what they hold."""

from typing import Any

from django import forms
from django.http import HttpRequest

from features.codes import Level
from retrieval.archive.choosing import chosen_collection
from retrieval.evaluation.trial import LEAVE_OUT
from retrieval.pipeline import experiments


def optional_text(label: str, example: str) -> forms.CharField:
    widget = forms.TextInput({"placeholder": example, "spellcheck": "false"})
    return forms.CharField(label=label, required=False, max_length=1000, widget=widget)


def _choose_from(field: Any, names: list[str], blank: str = "") -> None:
    field.choices = [*([("", blank)] if blank else []), *((name, name) for name in names)]


class CollectionsForm(forms.Form):
    collection = forms.ChoiceField(label="References")
    test_collection = forms.ChoiceField(label="Samples", required=False)

    def __init__(self, request: HttpRequest) -> None:
        """Bound to a POST, and otherwise filled in from the query string."""
        preferred, visible = chosen_collection(request, "")
        if request.method == "POST":
            super().__init__(request.POST, request.FILES)
        else:
            initial = {"collection": preferred and preferred.name} | request.GET.dict()
            super().__init__(initial=initial)
        names = [collection.name for collection in visible]
        _choose_from(self.fields["collection"], names)
        _choose_from(self.fields["test_collection"], names, "the same collection")


class RunForm(CollectionsForm):
    experiment = forms.ChoiceField(required=False)
    level = forms.ChoiceField(choices=[(level.value, level.value) for level in Level])
    set = optional_text("Parameters", "classifier=knn k=5")
    split = optional_text("Samples' split", "all, or such as test")
    reference_split = optional_text("References' split", "all, or train+development")
    leave_out = forms.ChoiceField(choices=[(name, f"the sample's {name}") for name in LEAVE_OUT])
    sources = optional_text("Label sources", "imported, dicom, confirmed")
    matrix = optional_text("Result matrices", "12, or 12:0.6 15:0.4")
    shortlist = forms.BooleanField(label="Use shortlists", required=False)
    keep_matrix = forms.BooleanField(label="Keep the final matrix", required=False)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        names = [experiment.name for experiment in experiments.visible(request)]
        _choose_from(self.fields["experiment"], names, "the collection's default")

    def clean_set(self) -> list[str]:
        return str(self.cleaned_data["set"]).replace(",", " ").split()

    def clean_matrix(self) -> list[str]:
        return str(self.cleaned_data["matrix"]).replace(",", " ").split()


class MatrixForm(CollectionsForm):
    name = forms.CharField(label="The system's name", max_length=100)
    file = forms.FileField(widget=forms.FileInput({"accept": ".npz"}))
