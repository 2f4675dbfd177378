"""Stored networks and experiments: listed, published, deleted, and exchanged as XML."""

from dataclasses import dataclass, field
from typing import IO

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404, HttpRequest

from features.engine.methods import Setting
from features.engine.network import Network, NetworkError
from features.engine.xml_format import Document
from features.engine.xml_import import MAX_BYTES, read_document
from features.experiments import experiments
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection
from retrieval.core.versions import check_seen, version_of
from retrieval.jobs.models import Job
from retrieval.pipeline import models
from retrieval.pipeline.experiments import (
    described,
    find,
    save_experiment,
    save_network,
    saved_experiments,
    why_locked,
)
from retrieval.pipeline.preparation import submit_preparation


def network_document(row: models.Network) -> Document:
    return Document(row.name, Network(**row.definition), row.layout)


def experiment_document(name: str, request: HttpRequest | None = None) -> Document:
    """Raises UnknownExperiment."""
    row = None if name in experiments() else saved_experiments(request).filter(name=name).first()
    if row is None:
        return Document(name, find(name, request).network, settings={})
    network = Network(**row.network.definition)
    return Document(name, network, row.network.layout, row.settings, row.description)


def bound(document: Document) -> Network:
    """The network with its settings bound. If a method is gone, it is left unbound for repair."""
    drawn = document.network
    try:
        network = drawn.bind(document.settings or {})
    except NetworkError:
        return drawn
    # The classifier that binding adds is shown only if a setting has changed it.
    own = Network(
        {name: network.nodes[name] for name in drawn.nodes}, drawn.outputs, drawn.description
    )
    return own if own.completed() == network else network


def import_file(
    file: IO[bytes], author: User | None, name: str = ""
) -> models.Network | models.Experiment:
    """Save what an XML file holds, under its own name or ``name``. Raises NetworkError.

    A network becomes the next version of its name. An experiment never replaces another.
    """
    document = read_document(file.read(MAX_BYTES + 1), settings.IRMA_MAX_NODES)
    name = name or document.name
    with transaction.atomic():
        network = save_network(name, document.network, author, document.layout)
        if document.settings is None:
            return network
        if models.Experiment.objects.filter(name=name).exists():
            raise NetworkError(f"There is an experiment named {name}. Choose another name.")
        return save_experiment(name, network, document.settings, author, document.description)


@dataclass(frozen=True)
class ListedExperiment:
    """An experiment as it is listed."""

    name: str
    description: str
    #: The visible collections for which it was chosen as the default.
    default_for: list[str]
    built_in: bool = True
    published: bool = True
    author: User | None = None
    network: models.Network | None = None
    settings: dict[str, Setting] = field(default_factory=dict)
    #: Its version, for a request that replaces, publishes or deletes it.
    seen: str = ""


def entries(request: HttpRequest) -> dict[str, ListedExperiment]:
    """The experiments that the user may run, by name: saved ones first."""
    defaults: dict[str, list[str]] = {}
    for collection in Collection.objects.visible_to(request):
        defaults.setdefault(collection.default_experiment, []).append(collection.name)
    saved = {
        row.name: ListedExperiment(
            row.name,
            row.description or row.network.definition["description"],
            defaults.get(row.name, []),
            built_in=False,
            published=row.published,
            author=row.author,
            network=row.network,
            settings=row.settings,
            seen=version_of(described(row)),
        )
        for row in saved_experiments(request).select_related("author")
    }
    return saved | {
        name: ListedExperiment(name, network.description, defaults.get(name, []))
        for name, network in experiments().items()
    }


def entry(request: HttpRequest, name: str) -> ListedExperiment:
    if found := entries(request).get(name):
        return found
    raise Http404(f"There is no experiment named {name}.")


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


@transaction.atomic
def publish(request: HttpRequest, name: str, published: bool, seen: str | None = None) -> None:
    row = _saved(request, name)
    if published:
        _check_seen(row, seen, "Publish")
    else:
        _check_not_default(name)
    row.published = published
    row.save(update_fields=["published"])
    state = "published" if published else "withdrawn"
    audit.record(request, "change", what=f"experiment {name}", changes=state)


@transaction.atomic
def delete(request: HttpRequest, name: str, seen: str | None = None) -> None:
    """Deletes an experiment, and keeps its network."""
    row = _saved(request, name)
    if not has_role(request, Role.ADMIN) and (reason := why_locked(row, user_of(request))):
        raise PermissionDenied(reason)
    _check_not_default(name)
    _check_seen(row, seen, "Delete")
    row.delete()
    audit.record(request, "delete", what=f"experiment {name}")


def make_default(
    request: HttpRequest, name: str, collection: Collection, seen: str | None = None
) -> Job:
    """Also publishes the experiment, as everyone will search with it. Returns its preparation."""
    experiment = find(entry(request, name).name)
    if experiment.obstacle:
        raise NetworkError(f"{name} cannot run here. {experiment.obstacle}")
    if experiment.archive_only:
        raise NetworkError(f"{name} reads inserted features, so it cannot search with an upload.")
    with transaction.atomic():
        for row in models.Experiment.objects.select_for_update().filter(name=name):
            _check_seen(row, seen, "Publish")
            row.published = True
            row.save(update_fields=["published"])
        Collection.objects.filter(pk=collection.pk).update(default_experiment=name)
        changes = f"default experiment: {name}, which is now published"
        audit.record(request, "change", what=f"collection {collection}", changes=changes)
    return submit_preparation(collection, experiment)


def _saved(request: HttpRequest, name: str) -> models.Experiment:
    if entry(request, name).built_in:
        raise NetworkError(f"{name} is built in, and stays as it is.")
    return models.Experiment.objects.select_for_update().get(name=name)


def _check_seen(row: models.Experiment, seen: str | None, action: str) -> None:
    check_seen(seen, f"The experiment {row.name}", described(row), action=action)


def _check_not_default(name: str) -> None:
    if collection := Collection.objects.filter(default_experiment=name).first():
        raise NetworkError(f"{name} is the default of {collection}. Choose another one first.")
