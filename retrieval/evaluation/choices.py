"""A run as people ask for it: one reading for the command, the form and the API."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from django.http import HttpRequest

from features.engine.network import NetworkError
from retrieval.archive.commands import collection_named
from retrieval.archive.label_files import SPLITS
from retrieval.archive.models import DEFAULT_COLLECTION, VOTING, Collection
from retrieval.evaluation import matrices, runs
from retrieval.evaluation.models import Run
from retrieval.evaluation.trial import Refused, Trial
from retrieval.pipeline.experiments import Experiment, find, wanted_default
from retrieval.pipeline.models import ResultMatrix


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
    trial: Trial,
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


def read_trial(given: Mapping[str, Any], request: HttpRequest | None = None) -> Trial:
    """Raises Refused."""
    collection, test_collection = read_collections(given, request)
    sources = _words(given.get("sources")) or Trial.sources
    if unknown := [source for source in sources if source not in VOTING]:
        raise Refused(f"{unknown[0]} is no source to score by. Choose from: {', '.join(VOTING)}.")
    return Trial(
        collection,
        test_collection,
        given.get("level") or Trial.level,
        [SPLITS.get(word, word) for word in _words(given.get("split"))],
        [SPLITS.get(word, word) for word in _words(given.get("reference_split"))],
        given.get("leave_out") or Trial.leave_out,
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
