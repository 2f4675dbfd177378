"""The options as the pages offer them, with menus of what the user may see."""

from collections.abc import Iterable
from typing import cast

from django import forms
from django.http import HttpRequest

from features.encoder.registry import NAMES, available
from retrieval.archive.collections import chosen_collection
from retrieval.core.options import Choice
from retrieval.core.requests import id_in
from retrieval.evaluation import matrices
from retrieval.evaluation.models import LEVEL_WORDS, Run
from retrieval.evaluation.options import (
    CollectionOptions,
    FindingsOptions,
    GridSearchOptions,
    PaperOptions,
    RunOptions,
)
from retrieval.evaluation.protocol import LEAVE_OUT
from retrieval.pipeline import experiments


class PageForm(forms.Form):
    def __init__(self, request: HttpRequest) -> None:
        """The form is bound to a POST. Otherwise the query string fills it in.

        Its collection is at first that of the user's last run.
        """
        preferred, visible = chosen_collection(request, "")
        if request.method == "POST":
            super().__init__(request.POST, request.FILES)
        else:
            own = Run.objects.filter(owner=request.user.pk, collection__in=visible)
            last = own.values_list("collection__name", flat=True).first()
            name = last or (preferred and preferred.name)
            super().__init__(initial={"collection": name} | request.GET.dict())
        collections = [(collection.name, collection.name) for collection in visible]
        self._menu("collection", collections, required=True)
        self._menu("test_collection", [("", "the same collection"), *collections])
        self._menu("leave_out", [(name, f"the sample's {name}") for name in LEAVE_OUT])
        if isinstance(level := self.fields.get("level"), Choice):
            offered = cast(list[tuple[str, str]], level.choices)
            level.choices = [(key, LEVEL_WORDS.get(key, words)) for key, words in offered]
        if "experiment" in self.fields:
            names = [(each.name, each.name) for each in experiments.visible(request)]
            self._menu("experiment", [("", "the collection's default"), *names])
        for field in self.fields.values():
            field.help_text = ""  # It is written for the command and the API.

    def _menu(self, name: str, choices: Iterable[tuple[str, str]], required: bool = False) -> None:
        if field := self.fields.get(name):
            self.fields[name] = forms.ChoiceField(
                label=field.label, choices=choices, required=required
            )


class RunForm(PageForm, RunOptions):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        if "collection" not in request.GET and (pk := id_in(request.GET.get("matrix", ""))):
            for matrix in matrices.visible(request).filter(pk=pk):
                self.initial.update(matrices.collections_of(matrix))

    @property
    def has_rare_options(self) -> bool:
        """Whether a field that is usually folded away is filled in."""
        rare = ("split", "reference_split", "sources", "matrix", "shortlist", "keep_matrix")
        return self["leave_out"].value() == "image" or any(self[name].value() for name in rare)


class FindingsForm(PageForm, FindingsOptions):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        names = [(name, name) for name in NAMES if available(name)]
        self._menu("encoder", [("", "the collection's"), *names])


class GridSearchForm(PageForm, GridSearchOptions):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self.fields["collection"].label = "Collection"
        self.fields["test_collection"].label = "Collection to report on"
        self.fields["set"].label = "Fixed parameters"
        self.fields["weights"].label = "All weights, in steps of"

    def clean_grid(self) -> list[str]:
        return ["".join(axis.split()) for axis in self.cleaned_data["grid"]]


class PaperForm(PageForm, PaperOptions):
    pass


class MatrixForm(PageForm, CollectionOptions):
    name = forms.CharField(label="The system's name", max_length=100)
    file = forms.FileField(widget=forms.FileInput({"accept": ".npz"}))
