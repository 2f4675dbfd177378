"""All that a query needs, held in the process and kept in step with the collection."""

import mmap
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from features.codes import Level
from features.engine.executor import Model, Values
from features.engine.fitting import with_picks
from features.engine.network import LABELS
from features.engine.plan import Plan, Scope
from features.engine.store import Images, Numbers
from features.engine.values import Rows
from features.errors import UserError
from retrieval.archive.models import Collection
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.jobs.runner import resting
from retrieval.pipeline import runner
from retrieval.pipeline.contexts import context_id, present
from retrieval.pipeline.experiments import Experiment
from retrieval.pipeline.index import ERASED, Index, Mapped
from retrieval.pipeline.models import Preparation
from retrieval.pipeline.preparation import preparation_key, submit_preparation
from retrieval.pipeline.roster import Roster, roster_of, unchanged
from retrieval.pipeline.store import DatabaseStore, indexed, restore

#: A query itself applies the fits to at most this many new images; more are a job's work.
CATCH_UP = 2000


class Preparing(Exception):
    """The experiment is not ready for this collection. ``job`` makes it so."""

    def __init__(self, job: Job) -> None:
        super().__init__(f"{job.title}.")
        self.job = job


class EmptyCollection(UserError):
    """The collection has no image to search."""


class NotIndexed(EmptyCollection):
    """A search by region, in a collection where that has not been turned on."""


@dataclass(frozen=True, eq=False)
class Searcher:
    salts: dict[str, dict[str, str]]
    #: For each level, the model as it was fitted and stored.
    fitted: dict[Level, Model]
    #: The same with the prototypes that admins picked. Queries use these.
    models: dict[Level, Model]
    #: The images that it searches.
    roster: Roster
    #: For each collector: its index, that index's mapping, and the roster's slots in it.
    collected: dict[str, tuple[Index, Mapped, Rows]]
    #: Whether it lacks images that a job has yet to compute features for.
    behind: bool
    #: The highest image id that this process has searched with the plan.
    newest: int

    def known(self, collector: str) -> tuple[Images, Mapped, Rows]:
        return self.roster.images, *self.collected[collector][1:]

    def shared(self, level: Level) -> Values:
        """The fits, references and labels that every query at this level starts with."""
        return {**self.models[level].fits, **self.references, LABELS: self.roster.labels(level)}

    @cached_property
    def references(self) -> Values:
        """The same objects for every query, so that a method can remember what it made of them."""
        return {name: m.references(slots) for name, (_, m, slots) in self.collected.items()}

    def page_in(self) -> None:
        """Read the indexes once. A shortlist's scattered rows would each wait for the disk."""
        for _, mapped, _ in self.collected.values():
            mapped.data.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].max()

    def is_current(self, revision: int, salts: Any) -> bool:
        intact = all(index.holds(mapped) for index, mapped, _ in self.collected.values())
        return self.roster.revision >= revision and self.salts == salts and intact


_searchers: dict[tuple[UUID, str, str], Searcher] = {}
_building = threading.Lock()


def searcher_for(
    collection: Collection, experiment: Experiment, allow_stale: bool = True
) -> Searcher:
    """Raises Preparing, EmptyCollection or Unavailable. Stale fits serve until a job swaps them."""
    key = collection.uuid, experiment.plan.key, experiment.plan.wiring
    preparations = collection.preparations.filter(plan=experiment.plan.key)
    preparation, searcher = preparations.first(), _searchers.get(key)
    job_key = preparation_key(collection, experiment)
    if preparation and searcher and searcher.is_current(collection.revision, preparation.salts):
        if not searcher.behind:
            return searcher
        jobs = Job.objects.filter(key=job_key, state__in=UNFINISHED)
        if allow_stale and (jobs.exists() or resting(key=job_key)):
            return searcher
    if not len(roster_of(collection)):
        raise EmptyCollection(f"The collection {collection.name} has no images yet.")
    if preparation is None and experiment.plan.by_region:
        raise NotIndexed(
            f"Search by region is off in {collection.name}. An admin turns it on under Regions, or "
            f"with: irma run_experiment {experiment.name} --collection {collection.name}"
        )
    with _building:
        # A job may swap the fits, and remove the old ones, at any moment.
        searcher, tried = None, None
        while not searcher and (preparation := preparations.first()) and preparation.salts != tried:
            searcher = _build(collection, experiment.plan, preparation, _searchers.get(key))
            tried = preparation.salts
        if searcher:
            _searchers[key] = searcher
    if not searcher:
        raise Preparing(submit_preparation(collection, experiment))
    if searcher.behind or (preparation and preparation.is_stale(collection.revision)):
        if not allow_stale:
            raise Preparing(submit_preparation(collection, experiment))
        if not resting(key=job_key):
            submit_preparation(collection, experiment)
    return searcher


def _build(
    collection: Collection, plan: Plan, preparation: Preparation, old: Searcher | None
) -> Searcher | None:
    """None if a job has to come first."""
    if old and not old.behind and old.is_current(collection.revision, preparation.salts):
        return old
    plan = plan.for_size(preparation.size)
    newest = max(preparation.newest, old.newest if old else 0)
    if old and old.salts == preparation.salts:
        models = old.fitted
    else:
        old, restored = None, _restore_levels(collection, plan, preparation.salts)
        if not restored:
            return None
        models = restored
    model, roster = models[Level.LABEL], roster_of(collection)
    roster = roster.only(~runner.failed(model, roster.images.ids))
    ids, collected = roster.images.ids, {}
    whole, uncomputed = np.ones(len(roster), bool), np.zeros(len(roster), bool)
    for step in model.plan.in_scope(Scope.REFERENCES):
        feature = step.inputs["feature"]
        mapped, slots = _slots(model, feature, roster.images, old.known(step.name) if old else None)
        uncomputed[slots < 0] |= ~_derivable(model, feature, ids[slots < 0])
        collected[step.name] = Index(model.contexts[feature].key), mapped, slots
        whole &= slots >= 0
    # An image that has changed since the roster was read is left to the next roster.
    waiting = ~whole
    waiting[~whole] = unchanged(roster.images.take(np.flatnonzero(~whole)))
    # A search waits for the features of new images, but leaves out redrawn ones that lack theirs.
    uncomputed &= waiting
    if not whole.any() or (ids[uncomputed] > newest).any() or uncomputed.sum() > whole.sum():
        return None
    collected = {name: (i, mapped, slots[whole]) for name, (i, mapped, slots) in collected.items()}
    behind, newest = bool(waiting.any()), max(newest, int(ids[whole].max()))
    roster, picked = roster.only(whole), models
    if roster.picks:
        store = DatabaseStore([collection])
        picked = {
            level: with_picks(fitted, store, roster.images, roster.labels(level))
            for level, fitted in models.items()
        }
    return Searcher(preparation.salts, models, picked, roster, collected, behind, newest)


def _restore_levels(
    collection: Collection, plan: Plan, salts: dict[str, dict[str, str]]
) -> dict[Level, Model] | None:
    models = {level: restore(collection, plan, salts[level]) for level in Level}
    return (
        {level: model for level, model in models.items() if model} if all(models.values()) else None
    )


def _slots(
    model: Model, step: str, images: Images, known: tuple[Images, Mapped, Rows] | None
) -> tuple[Mapped, Rows]:
    """Each image's slot, or -1. Only those that the previous searcher lacked are looked up."""
    slots = np.full(len(images), -1)
    if known:
        before, old, old_slots = known
        same = np.array_equal(before.ids, images.ids)  # As after a relabelling.
        at = slice(None) if same else np.searchsorted(before.ids, images.ids) % len(before)
        slots = np.where(before.digests[at] == images.digests, old_slots[at], -1)
    new = np.flatnonzero(slots < 0)
    mapped, found = indexed(model, step, images.take(new))
    absent = images.ids[new[found < 0]]
    absent = absent[_derivable(model, step, absent)]
    if 0 < len(absent) <= CATCH_UP:
        runner.Runner(in_query=True).complete(model, [step], absent)
        mapped, found = indexed(model, step, images.take(new))
    if known and mapped.header != old.header:
        return _slots(model, step, images, None)
    slots[new] = found
    # A picture that was masked and then unmasked has lost its row, and is given another.
    if known and (mapped.keys[slots[slots >= 0]] == ERASED).any():
        return _slots(model, step, images, None)
    return mapped, slots


def _derivable(model: Model, step: str, images: Numbers) -> NDArray[np.bool_]:
    """Which of these images lack only what a fit makes of their stored features."""
    plain = {name for name in model.plan.stored if model.plan[name].plain}
    derivable = np.full(len(images), step not in plain)
    if derivable.any():
        for needed in model.plan.needs([step], {*plain, *model.fits}):
            if needed.name in plain:
                derivable &= present(context_id(model.contexts[needed.name]), images)
    return derivable
