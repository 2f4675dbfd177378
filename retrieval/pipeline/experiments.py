"""Finds and saves networks and experiments: the built-in ones and the users' own."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from features.descriptors.inserted import inserted
from features.encoder.registry import DEFAULT, NAMES, available
from features.engine import checks
from features.engine.methods import Setting, Unavailable
from features.engine.network import Network, NetworkError
from features.engine.plan import Plan
from features.experiments import experiments
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.encoders import WITH_ENCODER
from retrieval.archive.models import Collection
from retrieval.core.requests import id_in
from retrieval.core.versions import check_seen
from retrieval.pipeline import models
from retrieval.pipeline.signals import finding_run


def read_network(data: Any) -> Network:
    """Raises NetworkError unless the data has a network's shape and is within the limit."""
    return checks.read_network(data, settings.IRMA_MAX_NODES)


def save_network(
    name: str, network: Network, author: User | None, layout: Any = None
) -> models.Network:
    """The author's next version of that name, or the last one if nothing differs from it.

    Raises NetworkError unless the network can run.
    """
    checks.check_name(name, "a network")
    checks.check(read_network(network.as_dict()))
    network = checks.typed(network)
    positions = checks.read_layout(layout or {}, network)
    with transaction.atomic():
        versions = models.Network.objects.filter(name=name, author=author)
        last = versions.order_by("version").last()
        if last and last.definition == network.as_dict() and positions in ({}, last.layout):
            return last
        return versions.create(
            name=name,
            author=author,
            version=last.version + 1 if last else 1,
            definition=network.as_dict(),
            layout=positions,
        )


def visible_networks(request: HttpRequest) -> QuerySet[models.Network]:
    """A developer sees their own versions and those of experiments they see; an admin all."""
    rows = models.Network.objects.select_related("author").order_by("name", "author", "-version")
    if has_role(request, Role.ADMIN):
        return rows
    own = Q(author=request.user.pk)
    bound = models.Experiment.objects.filter(own | Q(published=True)).values("network")
    return rows.filter(own | Q(pk__in=bound))


#: The default is the first of these that can run here.
PREFERRED = ("best", "embedding", "icons")
LONGEST_DESCRIPTION = 300
#: A name such as best@run-12 means the network that this run evaluated, with its parameters.
OF_RUN = "@run-"


class UnknownExperiment(NetworkError):
    """No experiment has the name, or its settings no longer fit the installed methods."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """A network with its parameters bound. ``of`` restores it from ``as_dict``."""

    name: str
    network: Network

    @staticmethod
    def of(name: str, network: Mapping[str, Any]) -> "Experiment":
        return _restored(name, json.dumps(network), "{}")

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "network": self.network.as_dict()}

    def bind(self, settings: Mapping[str, Setting]) -> "Experiment":
        """Raises NetworkError."""
        return Experiment(self.name, self.network.bind(settings)) if settings else self

    @property
    def public_name(self) -> str:
        """The name for a job's title, which anyone may see. It hides a user's experiment."""
        return self.name if _is_built_in(self.name) else "an experiment"

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.network)

    @property
    def obstacle(self) -> str:
        """Why it cannot run on this machine, or ""."""
        try:
            self.plan.key  # noqa: B018
        except (Unavailable, NetworkError) as error:
            return str(error)
        return ""

    @property
    def archive_only(self) -> bool:
        """Whether it reads inserted features, which no upload and no new image has."""
        return any(step.method.function is inserted for step in self.plan.steps.values())


def find(name: str, request: HttpRequest | None = None) -> Experiment:
    """The experiment of that name. With a request, only one that its user may run."""
    if _is_built_in(name):
        return _built_in(name)
    base, of_run, number = name.rpartition(OF_RUN)
    if of_run and (pk := id_in(number)):
        answers: list[tuple[Any, Any]] = finding_run.send(Experiment, pk=pk, request=request)
        for _, found in answers:
            if found and found[0] == base:
                return Experiment.of(name, found[1])
    if saved := saved_experiments(request).filter(name=name).first():
        try:
            return _of_row(saved)
        except NetworkError as error:
            raise UnknownExperiment(f"{name} cannot run here. {error}") from None
    known = ", ".join(experiment.name for experiment in visible(request))
    raise UnknownExperiment(f"There is no experiment named {name}. Choose one of: {known}.")


def visible(request: HttpRequest | None = None) -> list[Experiment]:
    found = list(map(_built_in, [*experiments(), *_variants()]))
    for row in saved_experiments(request):
        with suppress(NetworkError):  # The package with one of its methods was removed.
            found.append(_of_row(row))
    return found


def save_experiment(
    name: str,
    network: Network | models.Network,
    settings: Mapping[str, Setting],
    author: User | None,
    description: str = "",
    *,
    as_admin: bool = False,
    layout: Any = None,
    seen: str | None = None,
) -> models.Experiment:
    """Save a network with ``settings`` bound, or replace the author's experiment of that name.

    A network that is not a stored version becomes one, under the experiment's name.
    Raises NetworkError, or Outdated if ``seen`` is not the version that it would replace. A refusal
    stores nothing.
    """
    checks.check_name(name, "an experiment")
    if name.lower() in experiments():
        raise NetworkError(f"{name} is a built-in experiment. Choose another name.")
    if len(checks.read_text(description, "The description")) > LONGEST_DESCRIPTION:
        raise NetworkError(f"The description may have {LONGEST_DESCRIPTION} characters.")
    bound = checks.read_settings(dict(settings), "The settings")
    with transaction.atomic():
        row = models.Experiment.objects.select_for_update().filter(name=name).first()
        if row and not as_admin and (reason := why_locked(row, author)):
            raise NetworkError(f"{reason} Choose another name.")
        if isinstance(network, Network):
            network = save_network(name, network, author, layout)
        checks.check(Network(**network.definition).bind(bound))
        before = described(row) if row else None
        row = row or models.Experiment(name=name, author=author)
        row.network, row.settings, row.description = network, bound, description
        check_seen(seen, f"The experiment {name}", before, described(row))
        row.save()
    return row


def described(row: models.Experiment) -> dict[str, Any]:
    """What a page has shown of an experiment, for ``check_seen``."""
    bound = {f"The value bound to {key}": value for key, value in row.settings.items()}
    nodes = Network(**row.network.definition).in_words()
    return {"The description": row.description, **bound, **nodes}


def why_locked(row: models.Experiment, user: User | None) -> str:
    """Why a developer may not change or delete an experiment, or ""."""
    if row.author_id != (user and user.pk):
        return f"The experiment {row.name} is someone else's."
    if row.published or Collection.objects.filter(default_experiment=row.name).exists():
        return f"Others rely on the experiment {row.name}, so only an admin can change it."
    return ""


def wanted_default(collection: Collection) -> Experiment:
    """The experiment that a collection is kept prepared for."""
    names = [collection.default_experiment, *PREFERRED]
    if collection.encoder not in ("", DEFAULT):
        names.insert(names.index(WITH_ENCODER), f"{WITH_ENCODER}@{collection.encoder}")
    for name in filter(None, names):
        try:
            if not ((experiment := find(name)).obstacle or experiment.archive_only):
                return experiment
        except UnknownExperiment:
            continue
    raise AssertionError("The experiment icons can run everywhere.")


def current_default(collection: Collection) -> Experiment:
    """The default that answers now: until a new one is prepared, the one before it."""
    wanted = wanted_default(collection)
    prepared = set(collection.preparations.values_list("plan", flat=True))
    if wanted.plan.key in prepared:
        return wanted
    names = [*_variants(), *filter(experiments().get, PREFERRED)]
    usable = (e for e in map(_built_in, names) if not e.obstacle)
    return next((e for e in usable if e.plan.key in prepared), wanted)


def _variants() -> list[str]:
    """The names of ``best`` with another encoder, such as best@facebook/dinov2-base."""
    return [f"{WITH_ENCODER}@{name}" for name in NAMES if name != DEFAULT and available(name)]


def _is_built_in(name: str) -> bool:
    base, _, encoder = name.partition("@")
    return name in experiments() or (base == WITH_ENCODER and encoder in NAMES)


@lru_cache(maxsize=256)
def _built_in(name: str) -> Experiment:
    base, _, encoder = name.partition("@")
    return Experiment(name, experiments()[base]).bind({"encoder": encoder} if encoder else {})


def saved_experiments(request: HttpRequest | None) -> QuerySet[models.Experiment]:
    rows = models.Experiment.objects.select_related("network")
    if request is None or has_role(request, Role.ADMIN):
        return rows
    own = Q(author=request.user.pk) if has_role(request, Role.DEVELOPER) else Q(published=True)
    return rows.filter(own | Q(published=True))


def origin_of(experiment: Experiment) -> dict[str, Any]:
    """The fields by which a run or a grid search inherits the experiment's access."""
    if _is_built_in(experiment.name):
        return {}
    return {"guarded": True, "origin": saved_experiments(None).filter(name=experiment.name).first()}


def _of_row(row: models.Experiment) -> Experiment:
    definition = row.network.definition | (
        {"description": row.description} if row.description else {}
    )
    return _restored(row.name, json.dumps(definition), json.dumps(row.settings))


@lru_cache(maxsize=256)
def _restored(name: str, network: str, settings: str) -> Experiment:
    """Cached by content, so that a query does not check its network again."""
    return Experiment(name, Network(**json.loads(network))).bind(json.loads(settings))
