"""The options of runs, grid searches and the papers' experiments, and what their values name."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from django.http import HttpRequest

from features.codes import Level
from features.errors import UserError
from retrieval.archive.collections import collection_named
from retrieval.archive.label_files import SPLITS
from retrieval.archive.models import DEFAULT_COLLECTION, VOTING, Collection
from retrieval.core.options import Choice, Number, Options, Switch, Text, TextList
from retrieval.evaluation.protocol import LEAVE_OUT, Protocol
from retrieval.pipeline.experiments import Experiment, find, wanted_default

LEVELS = [level.value for level in Level]


class CollectionOptions(Options):
    collection = Text(
        "References", f"the references' collection; default: {DEFAULT_COLLECTION}", metavar="C"
    )
    test_collection = Text("Samples", "the samples' collection; default: the same", metavar="C")


class LabelOptions(Options):
    level = Choice("Level", "default: label", values=LEVELS)
    leave_out = Choice(
        "Leave out", "what never votes for a sample; default: patient", values=LEAVE_OUT
    )
    sources = Text(
        "Label sources",
        "labels to score by: imported (default), dicom, confirmed",
        metavar="S",
        example="imported, dicom, confirmed",
    )


class ExperimentOptions(LabelOptions, CollectionOptions):
    experiment = Text("Experiment", "default: the collection's", metavar="E")
    set = TextList(
        "Parameters",
        "change a parameter, as NAME=VALUE",
        metavar="NAME=VALUE",
        example="none, or such as classifier=knn k=5",
        separator=r"(?<![=,\s])[,\s]+(?![=,\s])",  # Blanks beside = are within one parameter.
    )
    reference_split = Text(
        "References' split",
        "only these references, such as train+development",
        metavar="S",
        example="all, or train+development",
    )


class RunOptions(ExperimentOptions):
    """The options of `irma evaluate`."""

    split = Text(
        "Samples' split",
        "only these samples, such as test",
        metavar="S",
        example="all, or such as test",
    )
    matrix = TextList(
        "Result matrices",
        "score result matrices, each as ID or ID:WEIGHT",
        metavar="ID[:WEIGHT]",
        example="12, or 12:0.6 15:0.4",
        separator=r"(?<![:,\s])[,\s]+(?![:,\s])",
    )
    shortlist = Switch("Use shortlists", "search as a query does, not exhaustively")
    keep_matrix = Switch("Keep the final matrix", "keep the final distances as a matrix")


class FindingsOptions(Options):
    """The options of `irma evaluate --findings`."""

    collection = Text("Collection", f"default: {DEFAULT_COLLECTION}", metavar="C")
    encoder = Text("Encoder", "one that is downloaded; default: the collection's")


class GridSearchOptions(ExperimentOptions):
    """The options of `irma optimize`."""

    grid = TextList(
        "Grid",
        "a parameter's values, as k=1,3,5 or radius=0:2:0.25",
        metavar="NAME=VALUES",
        example="such as radius=0:2:0.25 threshold=0,3500",
        separator=r"(?<![=,:\s])\s+(?![=,:\s])",  # Blanks beside these signs are within one axis.
    )
    weights = Text(
        "Step of the weights",
        "try all weights that sum to 1, as 0.05 or NODE=0.05",
        metavar="[NODE=]STEP",
        example="none, or such as 0.05",
    )
    choose_on = Text(
        "Choose on",
        "default: development, or all that is not reported",
        metavar="S",
        example="development",
    )
    report_on = Text(
        "Report on",
        "default: test, or half of the patients",
        metavar="S",
        example="test, or half the patients",
    )
    seed = Number(
        "Seed of the halves", "draws the half of the patients; default: 0", metavar="N", initial=0
    )


class PaperOptions(LabelOptions):
    """The options of `irma papers`."""

    collection = Text("Collection", f"default: {DEFAULT_COLLECTION}", metavar="C")
    level = Choice(
        "Level",
        "default: region for the first paper, label for the second",
        values=LEVELS,
        blank="as in each paper",
    )

    field_order = ["collection"]


def read_experiment(
    given: Mapping[str, Any],
    protocol: Protocol,
    parameters: Mapping[str, str],
    request: HttpRequest | None,
) -> Experiment:
    """The named one or the collection's, with the parameters bound."""
    name = given.get("experiment")
    bound = (find(name, request) if name else wanted_default(protocol.collection)).bind(parameters)
    if bound.obstacle:
        raise UserError(bound.obstacle)
    return bound


def read_protocol(given: Mapping[str, Any], request: HttpRequest | None = None) -> Protocol:
    collection, test_collection = read_collections(given, request)
    sources = _words(given.get("sources")) or Protocol.sources
    if unknown := [source for source in sources if source not in VOTING]:
        raise UserError(f"{unknown[0]} is no source to score by. Choose from: {', '.join(VOTING)}.")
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
            raise UserError(f"A parameter is set as NAME=VALUE, not as {assignment!r}.")
        parameters[name] = value
    return parameters


def _collection(name: str, request: HttpRequest | None) -> Collection:
    if request is None:
        return collection_named(name)
    if found := Collection.objects.visible_to(request).filter(name=name).first():
        return found
    raise UserError(f"There is no collection named {name}.")


def _words(text: str | None) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^+,\s]+", (text or "").lower())))
