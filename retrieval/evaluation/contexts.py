"""Which stored contexts a user is shown.

A context spells out a part of a network, and all experiments share one table of them. So a
developer is shown only those that occur in an experiment, a network or a run that they may open,
and those of the findings' models.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest

from features.descriptors.inserted import inserted
from features.engine.contexts import ROOT_CONTEXT, Context, digest
from features.engine.methods import Unavailable
from features.engine.network import NetworkError
from features.engine.plan import Scope
from features.findings.network import MODELS, encoder_of, findings_plan
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection
from retrieval.evaluation.models import EvaluationJob
from retrieval.pipeline import experiments, models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.experiments import Experiment, visible_networks

_SHAPES = "irma.shapes"


def visible(request: HttpRequest, rows: QuerySet[models.Context]) -> QuerySet[models.Context]:
    """Those of the rows that the user is shown."""
    if has_role(request, Role.ADMIN):
        return rows
    return rows.filter(key__in=shown(request, Stored.of(rows)))


def shown(request: HttpRequest, stored: Stored) -> set[str]:
    """The keys of those of the contexts that the user is shown."""
    if has_role(request, Role.ADMIN):
        return set(stored.contexts)
    if _SHAPES not in request.META:
        request.META[_SHAPES] = _shapes_for(request)
    known, shapes = request.META[_SHAPES], shapes_by_key(stored.contexts.values())
    keys = {key for key, shape in shapes.items() if shape in known}
    # Inserted features belong to no experiment, but to the collections that have them.
    if loose := [key for key, c in stored.contexts.items() if c.method == inserted.__name__]:
        seen = models.Feature.objects.filter(
            context=OuterRef("pk"), image__collection__in=Collection.objects.visible_to(request)
        )
        rows = models.Context.objects.filter(Exists(seen), key__in=loose)
        keys.update(rows.values_list("key", flat=True))
    return keys


def is_public(row: models.Context) -> bool:
    """Whether it occurs in a built-in or a published experiment."""
    private = set(models.Experiment.objects.filter(published=False).values_list("name", flat=True))
    public = [each for each in experiments.visible() if each.name not in private]
    shape = shapes_by_key(Stored.with_keys([row.key]).contexts.values())[row.key]
    return any(shape in _shapes_of(each) for each in public if not each.obstacle)


def _shapes_for(request: HttpRequest) -> set[str]:
    networks = [
        each for kind in EvaluationJob.__subclasses__() for each in kind.networks_for(request)
    ]
    networks += [
        (row, {}) for row in visible_networks(request).values_list("definition", flat=True)
    ]
    usable = [each for each in experiments.visible(request) if not each.obstacle]
    shapes = {ROOT_CONTEXT.key}.union(*map(_shapes_of, usable))
    for encoder in {encoder_of(each.plan) for each in usable}:
        with suppress(Unavailable):
            shapes.update(
                shapes_by_key(findings_plan(encoder).contexts({MODELS: ""}).values()).values()
            )
    for network in networks:
        shapes.update(nodes_of(*network))
    return shapes


def nodes_of(network: Any, settings: Mapping[str, Any] = {}) -> Mapping[str, str]:
    """By shape, the nodes of a stored network in the order in which they run, if it can run."""
    try:
        return _nodes_in(json.dumps([network, dict(settings)]))
    except (NetworkError, Unavailable):
        return {}


@lru_cache(maxsize=1024)
def _nodes_in(network: str) -> Mapping[str, str]:
    definition, settings = json.loads(network)
    return _shapes_of(Experiment.of("", definition).bind(settings))


@lru_cache(maxsize=256)
def _shapes_of(experiment: Experiment) -> Mapping[str, str]:
    plan = experiment.plan
    contexts = plan.contexts({step.name: "" for step in plan.in_scope(Scope.FIT)})
    shapes = shapes_by_key(contexts.values())
    return {shapes[context.key]: node for node, context in contexts.items()}


def shapes_by_key(contexts: Iterable[Context]) -> dict[str, str]:
    """Each context's *shape*: a hash that leaves out fits' members and methods' versions.

    The contexts must be ordered so that each comes after its inputs.
    """
    shapes = {ROOT_CONTEXT.key: ROOT_CONTEXT.key}
    for context in contexts:
        # A database may return 1.0 as 1, so all numbers are hashed as floats.
        settings: dict[str, Any] = {
            name: value if isinstance(value, str) else float(value)
            for name, value in context.settings.items()
        }
        inputs = {port: shapes[source.key] for port, source in context.inputs.items()}
        shapes.setdefault(context.key, digest(context.method, settings, inputs))
    return shapes
