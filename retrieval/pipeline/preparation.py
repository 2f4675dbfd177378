"""Makes a collection searchable with an experiment: features, fits and index."""

from collections.abc import Sequence
from typing import Any

from features.codes import Level
from features.engine.contexts import digest
from features.engine.executor import Model, StepFailed
from features.engine.fitting import Fitter
from features.engine.plan import Plan, Scope
from features.engine.store import Images
from retrieval.archive.changes import one_writer
from retrieval.archive.models import Collection
from retrieval.jobs.models import Job
from retrieval.jobs.runner import resting, submit
from retrieval.pipeline import runner
from retrieval.pipeline.experiments import Experiment, wanted_default
from retrieval.pipeline.models import Preparation
from retrieval.pipeline.roster import DELETED, Roster, current_digests, roster_of
from retrieval.pipeline.runner import Progress, Tally, counts, no_progress
from retrieval.pipeline.store import ATTEMPTS, DatabaseStore, restore, save_fits

#: Fits are made again at once if more than this share of their sample was deleted meanwhile.
STAND_INS = 0.1


def prepare(
    collection: Collection,
    plan: Plan,
    progress: Progress = no_progress,
    retry: bool = False,
    refit: bool = False,
    tallies: dict[str, Tally] | None = None,
) -> dict[str, int]:
    """Compute what is missing, and refit if asked or stale. Returns the counts of calls.

    With ``retry``, images that failed before are tried again, and any relabelling renews the fits
    that read labels. ``tallies`` is filled as the work goes on.
    """
    tallies = {} if tallies is None else tallies
    attempts = ATTEMPTS
    while True:
        collection.refresh_from_db(fields=["revision"])
        store = DatabaseStore([collection], progress, keep_matrices=False)
        store.runner.tallies, attempts = tallies, attempts - 1
        try:
            return _prepare(store, plan, retry, refit, STAND_INS if attempts else 1)
        except StepFailed:
            if not (attempts and store.deleted):
                raise


def _prepare(
    store: DatabaseStore, plan: Plan, retry: bool, refit: bool, stand_ins: float
) -> dict[str, int]:
    [collection] = store.collections
    everything = roster_of(collection)
    key, model = plan.key, None
    current = collection.preparations.filter(plan=key).first()
    if current and not (refit or current.is_stale(everything.revision)):
        model = restore(collection, plan.for_size(current.size), current.salts[Level.LABEL])
    size = current.size if current and model else len(everything)
    plan = plan.for_size(size)
    if retry:
        runner.failures(model or Model(plan)).filter(image__collection=collection).delete()
    roster = computable(store, Model(plan), everything)
    seen, state = roster, {"revision": roster.revision, "size": size}
    if retry and current and model:
        # Newer images stay out, so that the label-free fits and their index remain as they are.
        seen, state = roster.only(roster.images.ids <= current.newest), {}
        if any(step.supervised for step in plan.in_scope(Scope.FIT)):
            model = model if _labelling(seen) == current.labelling else None
    models: dict[Level, Model] = {}
    if len(seen) and not model:
        fitter = Fitter(store, seen.images, seen.labels(Level.LABEL))
        models, members = _fit_levels(fitter, store.progress, plan, seen), fitter.members
        if len(store.deleted.intersection(members.ids.tolist())) > stand_ins * len(members):
            raise StepFailed("Too many of its images were deleted meanwhile.")
    if model := models.get(Level.LABEL, model):
        roster = computable(store, model, roster)
        for step in plan.in_scope(Scope.REFERENCES):
            store.index(model, step.inputs["feature"], roster.images)
    if models:
        _swap_in(collection, key, models, members, state | _fitted(models, seen))
    failed = runner.failed(model or Model(plan), everything.images.ids)
    return counts(store.runner.tallies) | {"failed": int(failed.sum())}


def _swap_in(
    collection: Collection,
    plan: str,
    models: dict[Level, Model],
    members: Images,
    fields: dict[str, Any],
) -> None:
    """Saves the fits again, since a deletion may have removed them while no search used them."""
    fits = [(m.contexts[name], fit) for m in models.values() for name, fit in m.fits.items()]
    with one_writer():
        save_fits(collection, fits, members)
        collection.preparations.update_or_create(defaults=fields, plan=plan)


def _fitted(models: dict[Level, Model], seen: Roster) -> dict[str, Any]:
    return {
        "salts": {level: model.salts for level, model in models.items()},
        "contexts": sorted({c.key for model in models.values() for c in model.contexts.values()}),
        "newest": seen.images.ids.max(),
        "labelling": _labelling(seen),
    }


def _labelling(roster: Roster) -> str:
    labels = roster.labels(Level.LABEL)
    return digest(labels.names, labels.classes.tobytes(), labels.weights.tobytes())


def computable(store: DatabaseStore, model: Model, roster: Roster) -> Roster:
    """Compute the stored features that the fits allow. Returns the images that have them."""
    steps = [name for name in model.plan.stored if name in model.contexts]
    store.runner.complete(model, steps, roster.images.ids)
    if _has_changed(store.collections, roster):
        roster = roster.only(current_digests(roster.images.ids) != DELETED)
    usable = roster.only(~runner.failed(model, roster.images.ids))
    if len(roster) and not len(usable):
        raise StepFailed(f"It fails on every image. {runner.failures(model).first()}")
    return usable


def _has_changed(collections: Sequence[Collection], roster: Roster) -> bool:
    rows = Collection.objects.filter(pk__in=[collection.pk for collection in collections])
    return rows.exclude(revision=roster.revision).exists()


def _fit_levels(
    fitter: Fitter, progress: Progress, plan: Plan, roster: Roster
) -> dict[Level, Model]:
    models = {}
    for done, level in enumerate(Level):
        progress(done, len(Level), "Fitting")
        models[level] = fitter.fit(plan, roster.labels(level))
    return models


def submit_preparation(collection: Collection, experiment: Experiment) -> Job:
    return submit(
        "prepare",
        {"collection": collection.pk, "experiment": experiment.as_dict()},
        title=f"Preparing {experiment.public_name}",
        collection=collection,
        key=preparation_key(collection, experiment),
    )


def preparation_key(collection: Collection, experiment: Experiment) -> str:
    return f"prepare {collection.uuid} {experiment.plan.key}"


def prepare_defaults() -> None:
    """A chore: keeps every collection prepared for its default experiment."""
    prepared = {(p.collection_id, p.plan): p for p in Preparation.objects.defer("salts")}
    for collection in Collection.objects.filter(revision__gt=0):
        experiment = wanted_default(collection)
        current = prepared.get((collection.pk, experiment.plan.key))
        due = current is None or current.is_stale(collection.revision)
        if not due or resting(key=preparation_key(collection, experiment)):
            continue
        if collection.images.filter(held=False).exists():
            submit_preparation(collection, experiment)
