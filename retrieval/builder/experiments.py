"""An experiment's life after it is saved: listed, published, made a default, deleted."""

from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404, HttpRequest

from features.engine.methods import Setting
from features.engine.network import NetworkError
from features.experiments import experiments
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection
from retrieval.jobs.models import Job
from retrieval.pipeline import models
from retrieval.pipeline.experiments import find, saved_experiments, why_locked
from retrieval.pipeline.preparation import submit_preparation


@dataclass(frozen=True)
class Entry:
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


def entries(request: HttpRequest) -> dict[str, Entry]:
    """The experiments that the user may run, by name: saved ones first."""
    defaults: dict[str, list[str]] = {}
    for collection in Collection.objects.visible_to(request):
        defaults.setdefault(collection.default_experiment, []).append(collection.name)
    saved = {
        row.name: Entry(
            row.name,
            row.description or row.network.definition["description"],
            defaults.get(row.name, []),
            built_in=False,
            published=row.published,
            author=row.author,
            network=row.network,
            settings=row.settings,
        )
        for row in saved_experiments(request).select_related("author")
    }
    return saved | {
        name: Entry(name, network.description, defaults.get(name, []))
        for name, network in experiments().items()
    }


def entry(request: HttpRequest, name: str) -> Entry:
    if found := entries(request).get(name):
        return found
    raise Http404(f"There is no experiment named {name}.")


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


@transaction.atomic
def publish(request: HttpRequest, name: str, published: bool) -> None:
    row = _saved(request, name)
    if not published:
        _check_not_default(name)
    row.published = published
    row.save(update_fields=["published"])
    state = "published" if published else "withdrawn"
    audit.record(request, "change", what=f"experiment {name}", changes=state)


@transaction.atomic
def delete(request: HttpRequest, name: str) -> None:
    """Its network stays."""
    row = _saved(request, name)
    if not has_role(request, Role.ADMIN) and (reason := why_locked(row, user_of(request))):
        raise PermissionDenied(reason)
    _check_not_default(name)
    row.delete()
    audit.record(request, "delete", what=f"experiment {name}")


def make_default(request: HttpRequest, name: str, collection: Collection) -> Job:
    """Also publishes the experiment, as everyone will search with it. Returns its preparation."""
    experiment = find(entry(request, name).name)
    if experiment.obstacle:
        raise NetworkError(f"{name} cannot run here. {experiment.obstacle}")
    if experiment.archive_only:
        raise NetworkError(f"{name} reads inserted features, so it cannot search with an upload.")
    with transaction.atomic():
        models.Experiment.objects.filter(name=name).update(published=True)
        Collection.objects.filter(pk=collection.pk).update(default_experiment=name)
        changes = f"default experiment: {name}, which is now published"
        audit.record(request, "change", what=f"collection {collection}", changes=changes)
    return submit_preparation(collection, experiment)


def _saved(request: HttpRequest, name: str) -> models.Experiment:
    if entry(request, name).built_in:
        raise NetworkError(f"{name} is built in, and stays as it is.")
    return models.Experiment.objects.select_for_update().get(name=name)


def _check_not_default(name: str) -> None:
    if collection := Collection.objects.filter(default_experiment=name).first():
        raise NetworkError(f"{name} is the default of {collection}. Choose another one first.")
