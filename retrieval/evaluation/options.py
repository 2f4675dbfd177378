"""The options of runs and grid searches, for the command, the form and the API."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from django import forms
from django.core.management import CommandParser
from django.http import HttpRequest

from features.codes import Level
from features.engine.network import NetworkError
from retrieval.archive.collections import (
    add_collection_argument,
    chosen_collection,
    collection_named,
)
from retrieval.archive.label_files import SPLITS
from retrieval.archive.models import DEFAULT_COLLECTION, VOTING, Collection
from retrieval.evaluation import matrices, runs
from retrieval.evaluation.models import Run
from retrieval.evaluation.protocol import LEAVE_OUT, Protocol, Refused
from retrieval.pipeline import experiments
from retrieval.pipeline.experiments import Experiment, find, wanted_default
from retrieval.pipeline.models import ResultMatrix


def add_collection_flags(parser: CommandParser) -> None:
    add_collection_argument(parser)
    parser.add_argument("--test-collection", metavar="C", help="take the samples from here")


def add_trial_flags(parser: CommandParser) -> None:
    add_collection_flags(parser)
    add = parser.add_argument
    add("--level", choices=[level.value for level in Level], help="default: label")
    add("--split", metavar="S", help="only these samples, such as test")
    add("--reference-split", metavar="S", help="only these references, such as train+development")
    add("--leave-out", choices=LEAVE_OUT, help="what never votes for a sample; default: patient")
    add("--sources", metavar="S", help="labels to score by: imported (default), dicom, confirmed")
    add("--shortlist", action="store_true", help="search as a query does, not exhaustively")


def start_run(given: Mapping[str, Any], request: HttpRequest | None = None) -> Run:
    """``given`` holds the options of ``irma evaluate``. A request limits what they may name."""
    trial, parameters = read_trial(given, request), read_parameters(given.get("set") or ())
    owner: Any = request and request.user
    keep_matrix = bool(given.get("keep_matrix"))
    if given.get("matrix"):
        if given.get("experiment"):
            raise Refused("Choose an experiment or result matrices, not both.")
        weighted = [_weighted(text, request) for text in given["matrix"]]
        return runs.start_matrices(trial, weighted, parameters, owner, keep_matrix)
    experiment = read_experiment(given, trial, parameters, request)
    return runs.start(trial, experiment, parameters, owner, keep_matrix)


def read_experiment(
    given: Mapping[str, Any],
    trial: Protocol,
    parameters: Mapping[str, str],
    request: HttpRequest | None,
) -> Experiment:
    """The named one or the collection's, with the parameters bound. Raises Refused."""
    try:
        name = given.get("experiment")
        bound = (find(name, request) if name else wanted_default(trial.collection)).bind(parameters)
    except NetworkError as error:
        raise Refused(str(error)) from None
    if bound.obstacle:
        raise Refused(bound.obstacle)
    return bound


def read_trial(given: Mapping[str, Any], request: HttpRequest | None = None) -> Protocol:
    """Raises Refused."""
    collection, test_collection = read_collections(given, request)
    sources = _words(given.get("sources")) or Protocol.sources
    if unknown := [source for source in sources if source not in VOTING]:
        raise Refused(f"{unknown[0]} is no source to score by. Choose from: {', '.join(VOTING)}.")
    return Protocol(
        collection,
        test_collection,
        given.get("level") or Protocol.level,
        [SPLITS.get(word, word) for word in _words(given.get("split"))],
        [SPLITS.get(word, word) for word in _words(given.get("reference_split"))],
        given.get("leave_out") or Protocol.leave_out,
        sources,
        bool(given.get("shortlist")),
    )


def read_collections(
    given: Mapping[str, Any], request: HttpRequest | None = None
) -> tuple[Collection, Collection]:
    """The references' collection and the samples'."""
    name = given.get("collection") or DEFAULT_COLLECTION
    return _collection(name, request), _collection(given.get("test_collection") or name, request)


def read_parameters(assignments: Iterable[str]) -> dict[str, str]:
    parameters = {}
    for assignment in assignments:
        name, _, value = map(str.strip, assignment.partition("="))
        if not name or not value:
            raise Refused(f"A parameter is set as NAME=VALUE, not as {assignment!r}.")
        parameters[name] = value
    return parameters


def _collection(name: str, request: HttpRequest | None) -> Collection:
    if request is None:
        return collection_named(name)
    if found := Collection.objects.visible_to(request).filter(name=name).first():
        return found
    raise Refused(f"There is no collection named {name}.")


def _weighted(text: str, request: HttpRequest | None) -> tuple[ResultMatrix, float]:
    number, _, weight = text.partition(":")
    matrix = matrices.numbered(number, request)
    try:
        return matrix, float(weight or 1)
    except ValueError:
        raise Refused(f"A result matrix is given as ID or ID:WEIGHT, not as {text!r}.") from None


def _words(text: str | None) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^+,\s]+", (text or "").lower())))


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


def add_label_flags(parser: CommandParser, default_level: str) -> None:
    levels = [level.value for level in Level]
    parser.add_argument("--level", choices=levels, help=f"default: {default_level}")
    parser.add_argument("--leave-out", choices=LEAVE_OUT, help="as for irma evaluate")
    parser.add_argument("--sources", metavar="S", help="as for irma evaluate")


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
