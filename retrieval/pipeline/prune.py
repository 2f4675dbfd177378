"""Removes contexts that nothing uses and that can be computed again."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from django.db.models import Count, Q
from django.utils import timezone

from features.descriptors.inserted import inserted
from features.engine import replay
from features.engine.contexts import ROOT_CONTEXT
from features.engine.methods import Unavailable
from features.engine.network import NetworkError
from features.engine.plan import Plan
from features.errors import UserError
from retrieval.archive.models import Collection
from retrieval.core.batching import PAUSE
from retrieval.jobs import leases
from retrieval.jobs.models import Job, State
from retrieval.pipeline import findings, models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.experiments import Experiment, visible
from retrieval.pipeline.index import Index
from retrieval.pipeline.signatures import checks_plan

#: How long the chore leaves a fit alone, so that an evaluation's folds serve the next one.
GRACE = timedelta(days=1)
BATCH = 1000


class Busy(UserError):
    """A job is running, and nobody can tell which contexts it will read."""


def prune(dry_run: bool = False) -> dict[str, int]:
    """Remove all that no experiment needs. Returns the counts. Raises Busy."""
    _check_idle()
    stored, experiments = Stored.of(models.Context.objects.all()), visible()
    plans = {experiment.plan.key for experiment in experiments if not experiment.obstacle}
    plans.add(findings.PLAN)
    needed, orphans = {key for each in experiments for key in _unfitted_keys(each)}, []
    for collection in Collection.objects.all():
        with suppress(Unavailable):
            needed.update(each.key for each in checks_plan(collection).contexts({}).values())
    for preparation in models.Preparation.objects.all():
        contexts = [stored.contexts[key] for key in preparation.contexts if key in stored.contexts]
        # One that cannot run here, say without the encoder, may be another host's.
        if preparation.plan in plans or any(map(replay.obstacle, contexts)):
            needed.update(preparation.contexts)
        else:
            orphans.append(preparation.pk)
    doomed = _removable(stored, needed)
    counts = _counts([stored.ids[key] for key in doomed])
    if not dry_run:
        models.Preparation.objects.filter(pk__in=orphans).delete()
        _remove(stored, doomed)
    return counts


def prune_superseded() -> None:
    """A chore: removes old fits that no preparation uses, with all that follows from them."""
    stored = Stored.of(models.Context.objects.all())
    prepared = models.Preparation.objects.values_list("contexts", flat=True)
    recent = Q(created__gt=timezone.now() - GRACE)
    needed = {*models.Context.objects.filter(recent).values_list("key", flat=True)}.union(*prepared)
    fitted = stored.following(filter(replay.is_fit, stored.contexts.values()))
    with suppress(Busy):
        _remove(stored, _removable(stored, needed | stored.contexts.keys() - fitted))


def _unfitted_keys(experiment: Experiment) -> Iterator[str]:
    """Node by node, as some may be unable to run here."""
    network = experiment.network.completed()
    for node in network.nodes:
        with suppress(Unavailable, NetworkError):
            yield from (context.key for context in Plan.upto(network, [node]).contexts({}).values())


def _removable(stored: Stored, needed: set[str]) -> list[str]:
    """Each before its inputs. What stays keeps its whole lineage, which explains it."""
    contexts = stored.contexts.values()
    kept = {ROOT_CONTEXT.key, *needed, *stored.following(filter(replay.obstacle, contexts))}
    staying = replay.lineage(c for c in contexts if c.key in kept or c.method == inserted.__name__)
    return [key for key in reversed(stored.contexts) if key not in staying]


def _counts(ids: list[int]) -> dict[str, int]:
    counts = {"contexts": len(ids)}
    kinds = {"features": models.Feature, "fits": models.Fit, "matrices": models.ResultMatrix}
    for name, kind in kinds.items():
        by_context = dict(kind._default_manager.values_list("context").annotate(Count("pk")))
        counts[name] = sum(by_context.get(pk, 0) for pk in ids)
    return counts


def _remove(stored: Stored, keys: list[str]) -> None:
    for key in keys:
        features = models.Feature.objects.filter(context=stored.ids[key]).values("pk")
        _check_idle()
        while models.Feature.objects.filter(pk__in=features[:BATCH]).delete()[0]:
            time.sleep(PAUSE)
            _check_idle()
        models.Context.objects.filter(key=key).delete()
    # Every host has indexes of its own, also of contexts that another host has pruned.
    indexes = Index.all()
    for key in indexes.keys() - {*models.Context.objects.values_list("key", flat=True)}:
        indexes[key].drop()


def _check_idle() -> None:
    leases.sweep()
    if job := Job.objects.filter(state=State.RUNNING).only("title").first():
        raise Busy(f"Job {job.pk} ({job}) is running and may need them. Prune when it has ended.")
