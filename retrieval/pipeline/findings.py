"""Keeps a collection's finding models current, and applies them to queries and stored images."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from features.codes import Level
from features.engine.contexts import digest
from features.engine.executor import Answer, Model, Values, call, compute, turned
from features.engine.methods import Unavailable
from features.engine.network import ROOT
from features.engine.plan import Plan
from features.engine.store import Images, Numbers
from features.engine.types import Picture
from features.engine.values import Sample
from features.findings.models import ALL, FindingModels, Summary
from features.findings.network import (
    FILM,
    FRAME,
    GRID,
    MODELS,
    TEXTURE,
    encoder_of,
    film_of,
    findings_plan,
)
from features.findings.places import turned_back
from features.findings.readings import UNREAD, Box, Film, Readings
from retrieval.archive.changes import one_writer
from retrieval.archive.models import Collection, Image
from retrieval.jobs.models import Job
from retrieval.jobs.runner import resting, submit
from retrieval.pipeline import contexts, runner
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.models import Preparation
from retrieval.pipeline.readings import has_findings, load_features, plan_for, readings_of
from retrieval.pipeline.roster import numbers, roster_of
from retrieval.pipeline.runner import Progress, no_progress
from retrieval.pipeline.store import ATTEMPTS, DatabaseStore, indexed, restore, save_fits

HANDLER = "learn-findings"
#: In a preparation's row, this stands for the plan. The contexts tell which encoder it used.
PLAN = "findings"
#: Between two looks for changed findings, at most this many images are given their texture.
ROUND = 4096
#: This many images are scored at once.
BLOCK = 512
#: The most collections whose models a process keeps in memory.
LOADED = 16


class Assessment(NamedTuple):
    finding: str
    probability: float
    reliable: bool
    #: Fractions of the query's picture as it was given. None where no outline taught the place.
    box: Box | None


class FindingScores(NamedTuple):
    """An item for each image. Both are NaN for an image whose texture is yet to be computed."""

    scores: NDArray[np.float64]
    probabilities: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class CollectionModels:
    """A collection's models as they were last fitted."""

    model: Model
    fitted: FindingModels

    @property
    def summaries(self) -> dict[str, Summary]:
        return self.fitted.summaries

    @property
    def context(self) -> str:
        """The key of the fit's context."""
        return self.model.contexts[MODELS].key

    def assess(
        self,
        answer: Answer,
        picture: Callable[[], Picture],
        category: str | None,
        copies: Numbers,
        image: Image | None = None,
        places: bool = True,
    ) -> list[Assessment]:
        """What the models say of a query, the likeliest finding first.

        ``answer`` is the search's, whose pass of the encoder is used again. ``picture`` fetches
        the query if that has not been done. ``copies`` are the digests of the query and its
        copies: if one of them taught the models, those without its patient answer. ``image`` is
        the query, if that is in the archive. Raises StepFailed or UnreadableImage.
        """
        plan, fitted = self.model.plan, self.fitted
        own = numbers([image.digest]) if image else copies[:0]
        folds = fitted.folds_of(np.append(own, copies))
        fold = next((fold for fold in folds.tolist() if fold != ALL), ALL)
        places = places and fitted.has_places(fold)
        wanted = [TEXTURE, GRID, FRAME] if places else [TEXTURE]
        values = self._stored(image, wanted) if image and not answer.turn else {}
        if not values.keys() >= {*wanted}:
            given = answer.values.get(ROOT)
            values[ROOT] = turned(picture(), answer.turn) if given is None else given
            if (film := film_of(answer.plan)) in answer.values:
                values[FILM] = answer.values[film]
        texture, *rest = (compute(plan, name, values) for name in wanted)
        chances = fitted.probabilities(
            fitted.scores(texture, fold), fitted.category(category), fold
        )
        boxes = fitted.boxes(Film(*rest), fold) if places else [None] * len(chances)
        found = [
            Assessment(each.name, chance, each.reliable, box and turned_back(box, answer.turn))
            for each, chance, box in zip(
                self.summaries.values(), chances.tolist(), boxes, strict=True
            )
        ]
        return sorted(found, key=lambda each: -each.probability)

    def _stored(self, image: Image, steps: list[str]) -> Values:
        names = {self.model.contexts[name].key: name for name in steps}
        rows = image.features.filter(context__key__in=names).values_list("context__key", "value")
        return {names[key]: unpack(bytes(value)) for key, value in rows}

    def score(
        self, collection: Collection, finding: str, images: Iterable[int], left_out: bool = False
    ) -> FindingScores:
        """Scores stored images, in the order given. It computes no feature.

        With ``left_out``, an image that taught the models is scored by those without its patient.
        """
        ids, roster = np.fromiter(images, np.int64), roster_of(collection)
        found = FindingScores(np.full(len(ids), np.nan), np.full(len(ids), np.nan))
        listed = np.flatnonzero(np.isin(ids, roster.images.ids))
        rows = roster.images.ids.searchsorted(ids[listed])
        chosen, fitted = roster.images.take(rows), self.fitted.only(finding)
        labels = roster.labels(Level.LABEL)
        known = np.array([fitted.category(name) for name in (*labels.names, None)])
        categories = known[labels.main[rows]]
        mapped, slots = indexed(self.model, TEXTURE, chosen)
        folds = fitted.folds_of(chosen.digests) if left_out else np.full(len(rows), ALL)
        for fold in np.unique(folds).tolist():
            members = np.flatnonzero((folds == fold) & (slots >= 0))
            for start in range(0, len(members), BLOCK):
                some = members[start : start + BLOCK]
                scores = fitted.scores(mapped.data[slots[some]], fold)
                chances = fitted.probabilities(scores, categories[some], fold)
                found.scores[listed[some]] = scores[:, 0]
                found.probabilities[listed[some]] = chances[:, 0]
        return found


def models_of(collection: Collection) -> CollectionModels | None:
    """The current models, if any. It never waits: stale ones serve until a job replaces them."""
    rows = collection.preparations.filter(plan=PLAN).values_list("revision", "salts")
    for _ in range(ATTEMPTS):  # A job may swap the fit, and remove the old one, at any moment.
        if (row := rows.first()) is None:
            return None
        revision, salts = row
        if revision < collection.revision:
            submit_findings(collection)
        if not salts or _obstacle(plan := findings_plan(salts["encoder"])):
            return None
        with suppress(_Gone):
            return _restored(collection.pk, collection.uuid, _key(plan, salts), **salts)
    return None


class _Gone(Exception):
    """The fit that a preparation names is not stored."""


def _key(plan: Plan, salts: dict[str, str]) -> str:
    return plan.contexts({MODELS: salts["salt"]})[MODELS].key


@lru_cache(maxsize=LOADED)
def _restored(pk: int, uuid: UUID, key: str, encoder: str, salt: str) -> CollectionModels:
    """``uuid`` and ``key`` keep it from serving another collection, or other weights."""
    model = restore(Collection(pk=pk), findings_plan(encoder), {MODELS: salt})
    if model is None:
        raise _Gone
    return CollectionModels(model, FindingModels(model.fits[MODELS]))


def why_no_models(collection: Collection) -> str:
    """For a user who asks for findings while ``models_of`` gives none."""
    if not has_findings(collection):
        return f"No image in {collection.name} has a finding yet."
    if obstacle := _obstacle(plan_for(collection)):
        return f"Findings are learned only with the encoder. {obstacle}"
    if _is_due(collection):
        return "The findings are being learned."
    return f"No searchable image in {collection.name} has a finding that a person stated."


def _obstacle(plan: Plan) -> str:
    try:
        plan.contexts({})
    except Unavailable as error:
        return str(error)
    return ""


def texture_plan(collection: Collection, expected: bool = False) -> Plan | None:
    """The findings' plan, if the collection has or expects findings and the encoder is here."""
    if not (expected or has_findings(collection)):
        return None
    plan = plan_for(collection)
    return None if _obstacle(plan) else plan


def _is_due(collection: Collection) -> bool:
    current = collection.preparations.filter(plan=PLAN).first()
    if not (plan := texture_plan(collection, expected=current is not None)):
        return False
    return not current or current.revision < collection.revision or not _serves(current, plan)


def _serves(current: Preparation, plan: Plan) -> bool:
    """Whether it was made with this plan's versions and weights, and its fit is still stored."""
    if not current.salts:
        return True
    key = _key(plan, current.salts)
    return current.collection.fits.filter(context__key=key, outdated=False).exists()


def submit_findings(collection: Collection, asked: bool = False) -> Job | None:
    """A job that brings the models up to date, unless they are or there can be none."""
    arguments, key = {"collection": collection.pk}, f"findings {collection.uuid}"
    if not _is_due(collection) or (not asked and resting(key=key)):
        return None
    return submit(HANDLER, arguments, title="Learning the findings", collection=collection, key=key)


def submit_all() -> None:
    """A chore."""
    for collection in Collection.objects.filter(revision__gt=0):
        submit_findings(collection)


def prepare_findings(
    collection: Collection, progress: Progress = no_progress
) -> CollectionModels | None:
    """Brings the models and all images' textures up to date in this process, and returns them."""
    collection.refresh_from_db()
    catch_ups = ATTEMPTS
    while catch_ups and _is_due(collection):
        store = DatabaseStore([collection], progress, keep_matrices=False)
        catch_ups -= _advance(store, plan_for(collection))
        collection.refresh_from_db()
    return models_of(collection)


def _advance(store: DatabaseStore, plan: Plan) -> bool:
    """Refits if that is needed, then computes a round of textures. Returns whether all have one."""
    [collection] = store.collections
    revision, readings = collection.revision, readings_of(collection)
    taught = readings.take(np.flatnonzero((readings.states != UNREAD).any(axis=1))).key
    current = collection.preparations.filter(plan=PLAN).first()
    if not (current and current.labelling == taught and _is_sound(current, plan, readings.images)):
        _refit(store, plan, readings, taught)
    model, ids = Model(plan), readings.images.ids
    lacking = ids[:0]
    if readings.names:
        has = contexts.present(contexts.context_id(model.contexts[TEXTURE]), ids)
        lacking = ids[~has & ~runner.failed(model, ids)]
    if len(lacking):
        store.runner.complete(model, [TEXTURE], lacking[:ROUND])
    if whole := len(lacking) <= ROUND:
        rows = collection.preparations.filter(plan=PLAN, labelling=taught, revision__lt=revision)
        rows.update(revision=revision)
    return whole


def _is_sound(current: Preparation, plan: Plan, images: Images) -> bool:
    """Whether all that taught it is still there, and few unread images have come since."""
    if not current.salts:
        return True
    fits = current.collection.fits.filter(context__key__in=current.contexts)
    members = [unpack(bytes(each)) for each in fits.values_list("members", flat=True)]
    return (
        _serves(current, plan)
        and all(np.isin(each, images.digests).all() for each in members)
        and len(images) <= current.size + current.size // 4
    )


def _refit(store: DatabaseStore, plan: Plan, readings: Readings, taught: str) -> None:
    """Swaps new models in, and removes the old ones. The revision is set once all is done."""
    [collection], model, sample = store.collections, None, readings.sample()
    if sample.names:
        textures, sample = load_features(store, plan, sample)
    if sample.names and len(sample):
        read = Model(plan).contexts
        salt = digest(sample.key, read[GRID].key, read[FRAME].key)
        store.progress(0, 1, "Learning the findings")
        inputs = {"textures": Sample(textures.data[slot] for slot in textures.slots)}
        fit = call(plan, MODELS, inputs | {"readings": sample})
        model = Model(plan).with_fit(MODELS, salt, fit)
    fields = {
        "salts": {},
        "contexts": [],
        "revision": 0,
        "size": len(readings),
        "labelling": taught,
    }
    with one_writer():
        kept = ""
        if model:
            kept = model.contexts[MODELS].key
            collection.fits.filter(context__key=kept, outdated=True).delete()
            save_fits(collection, [(model.contexts[MODELS], fit)], sample.images)
            fields["salts"] = {"encoder": encoder_of(plan), "salt": salt}
            fields["contexts"] = sorted(context.key for context in model.contexts.values())
        collection.preparations.update_or_create(defaults=fields, plan=PLAN)
        old = collection.fits.filter(context__method=plan[MODELS].method.name)
        old.exclude(context__key=kept).delete()
