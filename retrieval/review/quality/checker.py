"""Works out a collection's quality list, and keeps the fit that it is judged by.

After a new fit it checks every image, in rounds that outlast a crash. From then on it follows the
change log, and checks only what has arrived or changed, with the other films of those patients.
"""

import io
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, lru_cache
from typing import Any
from uuid import UUID

import numpy as np
import PIL.Image
from django.db.models import Q, QuerySet
from django.utils import timezone

from features.codes import REGIONS, Level
from features.codes.regions import region_of_words
from features.encoder.registry import DEFAULT
from features.engine.contexts import digest
from features.engine.executor import Model, StepFailed
from features.engine.store import Images, Numbers
from features.engine.types import Fit, Picture
from features.engine.values import References, Rows
from features.imaging import UnreadableImage
from features.quality import checks, films, fitting
from features.quality.films import Films, SuspicionKind
from features.quality.network import ICON, quality_plan
from retrieval.archive import files
from retrieval.archive.changes import changed_since, changing
from retrieval.archive.decoding import decode_original
from retrieval.archive.identity import LOOKUPS
from retrieval.archive.models import Collection, Image
from retrieval.core.batching import chunks
from retrieval.pipeline.encoding import pack_fit, unpack_fit
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.models import Failure
from retrieval.pipeline.preparation import prepare
from retrieval.pipeline.roster import DELETED, current_digests, roster_of
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.searcher import EmptyCollection, Preparing, searcher_for
from retrieval.pipeline.signatures import checks_encoder, checks_plan, stored_steps
from retrieval.pipeline.store import DatabaseStore
from retrieval.review.groups.offers import VECTORS
from retrieval.review.models import QualityCheck, QualityFit, Suspicion
from retrieval.review.predictions import CHUNK, Categoriser
from retrieval.review.quality import suspicions
from retrieval.review.quality.claims import Claims, claims_of

#: A whole check saves its progress after this many images.
ROUND = 40_000
#: An arrival's copies and its probable patient are looked for among this many nearest images.
NEAREST = 30
#: A typical film of a view or a body part is chosen among this many.
EXAMPLES = 200
#: This many corrections are no reason for a new fit, however small the collection is.
FEW = 25
#: After a fit, a chore waits this many times as long as it took before it makes another.
REST = 20
#: The posterior from which a search's region is held against a header's body part.
CONFIDENT = 0.9


def state_of(collection: Collection) -> QualityCheck | None:
    """None if there is no fit, or none for today's checks and features. Raises Unavailable."""
    return QualityCheck.objects.filter(collection=collection, basis=_basis(collection)).first()


def _basis(collection: Collection) -> str:
    contexts = checks_plan(collection).contexts({})
    return digest(fitting.VERSION, sorted(context.key for context in contexts.values()))


@lru_cache(maxsize=4)
def fit_of(uuid: UUID) -> Fit:
    """Raises QualityCheck.DoesNotExist if it has been replaced, or has gone with an image."""
    stored = QualityCheck.objects.values_list("stored__value", flat=True).get(uuid=uuid)
    return unpack_fit(bytes(stored))


def needs_fit(collection: Collection, state: QualityCheck, thrifty: bool) -> bool:
    changes = collection.revision - state.fitted
    if changes <= state.size // 4 or (thrifty and timezone.now() < state.rests_until):
        return False
    return changes > FEW or collection.images.filter(held=False).count() > 1.25 * state.size


def films_of(
    features: Mapping[str, References[Any]], claims: Sequence[Claims], encoder: str | None
) -> Films:
    def picture(row: int) -> Picture | None:
        if image := Image.objects.filter(digest=claims[row].digest).first():
            with suppress(FileNotFoundError, UnreadableImage):
                return decode_original(image).pixels
        return None

    def thumbnail(row: int) -> Picture | None:
        try:
            data = files.read(files.thumbnail_name(claims[row].digest))
            return np.array(PIL.Image.open(io.BytesIO(data)).convert("L"))
        except OSError:
            return None

    return Films(
        features=features,
        patients=np.array([int(c.patient[:15], 16) if c.patient else -1 for c in claims], np.int64),
        parts=[each.parts for each in claims],
        views=[each.view for each in claims],
        sides=[each.side for each in claims],
        picture=picture,
        thumbnail=thumbnail,
        encoder=encoder or DEFAULT,
        sexes=[each.sex for each in claims],
        pixels=[each.pixels for each in claims],
    )


@dataclass(frozen=True, eq=False)
class LoadedFilms:
    """Images in order of id, as the checks take them."""

    ids: Numbers
    claims: list[Claims]
    films: Films


class Checker:
    """Works on a collection as it was at one revision."""

    def __init__(self, collection: Collection, progress: Progress) -> None:
        self.collection, self.progress = collection, progress
        self.revision, self.roster = collection.revision, roster_of(collection)
        self.encoder = checks_encoder(collection)
        self.model = Model(quality_plan(self.encoder))

    def advance(self, thrifty: bool) -> int:
        """Returns how many images it has checked. Raises QualityCheck.DoesNotExist."""
        state, whole = state_of(self.collection), None
        if state is None or needs_fit(self.collection, state, thrifty):
            whole = self._load(self.roster.images)
            state = self._refit(whole)
        if state.position is None:
            return self._check_changes(state)
        whole = whole or self._load(self.roster.images)
        due = np.flatnonzero(whole.ids > state.position)
        for start in range(0, len(due), ROUND):
            rows = due[start : start + ROUND]
            self._check(state, whole, rows, position=int(whole.ids[rows[-1]]))
        self._row(state).update(position=None)
        return len(due)

    def _row(self, state: QualityCheck) -> QuerySet[QualityCheck]:
        return QualityCheck.objects.filter(pk=state.pk, uuid=state.uuid)

    def _load(self, images: Images) -> LoadedFilms:
        """Computes the features that are missing. An image on which that fails is left out."""
        store = DatabaseStore([self.collection], self.progress, keep_matrices=False)
        steps = stored_steps(self.model.plan)
        store.runner.complete(self.model, steps, images.ids)
        claims = claims_of(images.ids.tolist())
        keys = [self.model.contexts[name].key for name in steps]
        failed = Failure.objects.filter(context__key__in=keys).values_list("image", flat=True)
        images = images.take(np.flatnonzero(np.isin(images.ids, [*claims.keys() - {*failed}])))
        features = {name: store.features(self.model, name, images) for name in steps}
        own = [claims[pk] for pk in images.ids.tolist()]
        return LoadedFilms(images.ids, own, films_of(features, own, self.encoder))

    def _refit(self, whole: LoadedFilms) -> QualityCheck:
        started = time.monotonic()
        fit = pack_fit(fitting.fit_checks(whole.films, progress=self.progress))
        rest = timedelta(seconds=REST * (time.monotonic() - started))
        with changing(self.collection):
            if (current_digests(whole.ids) == DELETED).any():
                raise QualityCheck.DoesNotExist
            QualityCheck.objects.filter(collection=self.collection).delete()
            state = QualityCheck.objects.create(
                collection=self.collection,
                basis=_basis(self.collection),
                fitted=self.revision,
                size=len(self.roster),
                rests_until=timezone.now() + rest,
                revision=self.revision,
            )
            QualityFit.objects.create(state=state, value=fit)
        return state

    def _check_changes(self, state: QualityCheck) -> int:
        changed = changed_since(self.collection, state.revision)
        for some in chunks(list(changed), LOOKUPS):
            citing = Suspicion.objects.filter(Q(other__in=some) | Q(against__in=some))
            changed += citing.values_list("image", flat=True)
        images = self.roster.images
        due = np.isin(images.groups, images.groups[np.isin(images.ids, changed)])
        if not due.any():
            self._row(state).update(revision=self.revision)
            return 0
        # Of a patient's other films, those that are listed as misfiled or as copies may be cleared.
        listed = Suspicion.objects.filter(collection=self.collection).values_list(
            "image", flat=True
        )
        copies = listed.filter(kind=SuspicionKind.DUPLICATE)
        fresh = due & np.isin(images.ids, [*changed, *copies])
        batch = self._load(images.take(np.flatnonzero(due | self._near(images.ids[fresh]))))
        misfiled = listed.filter(kind=SuspicionKind.WRONG_PATIENT)
        asked = images.ids[fresh | due & np.isin(images.ids, [*misfiled])]
        rows = checks.companions(batch.films, np.flatnonzero(np.isin(batch.ids, asked)))
        settled = np.flatnonzero(~np.isin(batch.ids, images.ids[fresh]))
        self._check(state, batch, rows, settled, revision=self.revision)
        return len(rows)

    def _near(self, ids: Numbers) -> np.ndarray[Any, np.dtype[np.bool_]]:
        """Which images are among the nearest of these. All are, where that is no more work."""
        images, experiment = self.roster.images, current_default(self.collection)
        everything = np.ones(len(images), bool)
        if len(ids) * NEAREST >= len(images) / 4 or experiment.name not in VECTORS:
            return everything
        try:
            searcher = searcher_for(self.collection, experiment)
        except (Preparing, EmptyCollection):
            return everything
        known, references = searcher.roster.images.ids, searcher.references
        vectors = references.get("sketches") or references[VECTORS[experiment.name][0]]
        if not np.isin(ids, known).all() or len(known) <= NEAREST:
            return everything
        table = vectors.data[vectors.slots].reshape(len(known), -1).astype(np.float32, copy=False)
        halves, near = np.einsum("ij,ij->i", table, table) / 2, []
        for some in chunks(known.searchsorted(ids).tolist(), 64):
            distances = halves - table[some] @ table.T
            near.append(known[distances.argpartition(NEAREST)[:, : NEAREST + 1]].ravel())
        return np.isin(images.ids, np.concatenate(near))

    def _check(
        self,
        state: QualityCheck,
        batch: LoadedFilms,
        rows: Rows,
        settled: Rows | None = None,
        **reached: int,
    ) -> None:
        """Stores what it finds together with how far it has got."""
        chosen = None if len(rows) == len(batch.ids) else rows
        found = checks.check(
            fit_of(state.uuid), batch.films, chosen, settled=settled, progress=self.progress
        )
        entries = [*self._stray_headers(batch, rows), *_entries(batch, found)]
        with changing(self.collection):
            if not self._row(state).update(**reached):
                raise QualityCheck.DoesNotExist
            # What was changed meanwhile is judged on its old claims, so it is left to the next run.
            newer = set(changed_since(self.collection, self.revision))
            suspicions.replace(
                self.collection,
                [pk for pk in batch.ids[rows].tolist() if pk not in newer],
                (e for e in entries if newer.isdisjoint([e.image_id, e.other_id, e.against_id])),
            )

    def _stray_headers(self, batch: LoadedFilms, rows: Rows) -> Iterator[Suspicion]:
        """A search judges the headers' body parts that the checks do not.

        Those are all of them without the encoder, and else those that a label contradicts.
        """
        stated = {}
        for row in rows.tolist():
            claims = batch.claims[row]
            unjudged = claims.parts if self.encoder is None and len(claims.parts) == 1 else [""]
            part = claims.stray_part.casefold() or unjudged[0]
            if region_of_words(part) and (self.encoder is None or (part,) != claims.parts):
                stated[int(batch.ids[row])] = part
        if not stated or not self.roster.labels(Level.LABEL).labelled.any():
            return
        with suppress(Preparing, StepFailed):
            prepare(self.collection, current_default(self.collection).plan, self.progress)
            categoriser = Categoriser(self.collection, leave_out_patient=True)
            for number, some in enumerate(chunks(stated, CHUNK)):
                self.progress(number * CHUNK, len(stated), "Comparing with headers")
                for pk, best in categoriser.regions(np.array(some)).items():
                    region, chance = best or ("", 0)
                    own = region_of_words(stated[pk])
                    if region in REGIONS and region != own and chance >= CONFIDENT:
                        kind = SuspicionKind.WRONG_BODY_PART
                        yield Suspicion(
                            image_id=pk, kind=kind, score=chance, stated=stated[pk], likely=region
                        )


def stated_by(claims: Claims, kind: str) -> str:
    """The view or the body part that a suspicion of this kind doubts."""
    if kind == SuspicionKind.WRONG_BODY_PART:
        return "|".join(claims.parts)
    return claims.view if kind == SuspicionKind.WRONG_VIEW else ""


def _entries(batch: LoadedFilms, found: Sequence[films.Suspicion]) -> Iterator[Suspicion]:
    """A wrong view or body part is shown beside a typical, unsuspected film of either sort."""
    suspected, members = {each.row for each in found}, defaultdict[object, list[int]](list)
    for row, claims in enumerate(batch.claims):
        if row not in suspected:
            members[claims.parts, claims.view].append(row)
            members[claims.parts, None].append(row)

    @cache
    def typical(parts: tuple[str, ...], view: str | None) -> int | None:
        if not (rows := members[parts, view][:EXAMPLES]):
            return None
        icons = batch.films.features[ICON][np.array(rows)].reshape(len(rows), -1).astype(float)
        return rows[int(np.square(icons - icons.mean(axis=0)).sum(axis=1).argmin())]

    for each in found:
        claims, other, against = batch.claims[each.row], each.other, each.against
        if each.kind == SuspicionKind.WRONG_VIEW:
            views = claims.view, each.suggestion
            against, other = (typical(claims.parts, view) for view in views)
        elif each.kind == SuspicionKind.WRONG_BODY_PART:
            sorts = claims.parts, tuple(each.suggestion.split("|"))
            against, other = (typical(parts, None) for parts in sorts)
        yield Suspicion(
            image_id=int(batch.ids[each.row]),
            kind=each.kind.value,
            score=float(each.score),
            stated=stated_by(claims, each.kind),
            likely=each.suggestion,
            other_id=None if other is None else int(batch.ids[other]),
            against_id=None if against is None else int(batch.ids[against]),
        )
