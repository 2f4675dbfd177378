"""What is stored for a collection, by the experiment that uses it and the node that gives it."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from features.codes import Level
from retrieval.archive.cards import address
from retrieval.archive.models import Collection
from retrieval.evaluation import contexts, matrices
from retrieval.evaluation.models import Run
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.experiments import Experiment
from retrieval.workbench.sheets.base import listed_fits
from retrieval.workbench.switch import choices

#: How many of the newest fits, matrices and runs are looked through.
NEWEST = 200
FEATURES, FITS, MATRICES = "Show the archive as", "Fits", "Result matrices"


@dataclass(frozen=True)
class Holding:
    """A per-image feature, a fit or a result matrix."""

    kind: str
    #: Its context's name.
    name: str
    url: str


@dataclass(frozen=True)
class Shelf:
    """The holdings of one network."""

    title: str
    #: The evaluations of that network on the collection.
    runs: list[Run]
    #: For each kind, the holdings with the names of their nodes.
    columns: dict[str, list[tuple[str, Holding]]]


def shelves(
    request: HttpRequest, collection: Collection, default: Experiment, usable: list[Experiment]
) -> list[Shelf]:
    """The default experiment first, then those that are prepared or evaluated, then the rest."""
    prepared = dict(collection.preparations.values_list("plan", "salts"))
    # The findings' preparation has no levels.
    in_use = {salt for salts in prepared.values() for salt in salts.get(Level.LABEL, {}).values()}
    held = _holdings(request, collection, default, in_use)
    evaluated = Run.named_for(request).filter(collection=collection)[:NEWEST]
    ready = [default, *(each for each in usable if each.plan.key in prepared)]
    networks: list[tuple[str, Any, list[Run]]] = [(e.name, e.network.as_dict(), []) for e in ready]
    networks += [(str(run), run.network, [run]) for run in evaluated if run.network]
    # Networks that compute the same share a shelf, whatever they are called.
    found: dict[frozenset[str], Shelf] = {}
    for title, network, runs in networks:
        nodes = contexts.nodes_of(network)
        named = [(node, held[shape]) for shape, node in nodes.items() if shape in held]
        found.setdefault(frozenset(nodes), _shelf(title, named)).runs.extend(runs)
    used = frozenset[str]().union(*found)
    rest = _shelf("Others", [("", each) for shape, each in held.items() if shape not in used])
    return [shelf for shelf in [*found.values(), rest] if shelf.columns]


def _shelf(title: str, named: list[tuple[str, Holding]]) -> Shelf:
    named.sort(key=lambda pair: (FEATURES, FITS, MATRICES).index(pair[1].kind))
    return Shelf(title, [], {kind: [*own] for kind, own in groupby(named, lambda p: p[1].kind)})


def _holdings(
    request: HttpRequest, collection: Collection, default: Experiment, in_use: set[str]
) -> dict[str, Holding]:
    """The newest of each shape. An imported matrix has no context, and is keyed by its address.

    Each level has its own fits, and those with a salt ``in_use`` go before newer ones.
    """
    archive = f"{reverse('archive')}?{urlencode({'collection': collection.name})}"
    keyed = [
        (choice.key, Holding(FEATURES, choice.name, f"{archive}&context={choice.key}"))
        for choice in choices(request, collection, default)
    ]
    fits = listed_fits(request, collection.fits.all()).order_by("-pk")[:NEWEST]
    rows = fits.values_list("pk", "context__key", "context__name", "context__salt")
    for pk, key, name, _ in sorted(rows, key=lambda row: row[-1] not in in_use):
        keyed.append((key, Holding(FITS, name, address(pk, "feature-fit"))))
    tables = matrices.visible(request).filter(collections=collection).defer("samples", "references")
    for matrix in tables[:NEWEST]:
        url = address(matrix.pk, "feature-matrix")
        holding = Holding(MATRICES, matrices.name_of(matrix), url)
        keyed.append((matrix.context.key if matrix.context else url, holding))
    shapes = _shapes(tuple(key for key, _ in keyed))
    found: dict[str, Holding] = {}
    for key, holding in keyed:
        found.setdefault(shapes.get(key, key), holding)
    return found


@lru_cache(maxsize=16)
def _shapes(keys: tuple[str, ...]) -> dict[str, str]:
    """A context never changes, so the same keys give the same answer."""
    return contexts.shapes_by_key(Stored.with_keys(keys).contexts.values())
