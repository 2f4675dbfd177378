"""A collection's findings as arrays that follow the change log, and the features that they need."""

from dataclasses import dataclass, replace

import numpy as np
from django.db.models import QuerySet
from numpy.typing import NDArray

from features.codes import Level
from features.engine.executor import Model
from features.engine.plan import Plan
from features.engine.store import Numbers
from features.engine.values import References
from features.findings.network import FRAME, GRID, TEXTURE, encoder_of, findings_plan
from features.findings.readings import ABSENT, PRESENT, UNREAD, Box, Film, Outline, Readings
from retrieval.archive.changes import Follower
from retrieval.archive.findings import images_by_finding, statements_of
from retrieval.archive.models import Collection, Findings
from retrieval.archive.rows import among
from retrieval.core.batching import chunks
from retrieval.pipeline import contexts, runner
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.experiments import wanted_default
from retrieval.pipeline.roster import roster_of
from retrieval.pipeline.store import DatabaseStore

#: This many images' outlines or tokens are read from the database at once.
CHUNK = 200


def plan_for(collection: Collection) -> Plan:
    """The findings' plan, with the encoder of the collection's default experiment."""
    return findings_plan(encoder_of(wanted_default(collection).plan))


def has_findings(collection: Collection) -> bool:
    # The first query spares an archive without findings a walk over the collection's images.
    return Findings.objects.exists() and with_findings(collection).exists()


def with_findings(collection: Collection) -> QuerySet[Findings]:
    """The rows of the images on which a finding is present."""
    return Findings.objects.filter(image__collection=collection).exclude(present={})


@dataclass(frozen=True, eq=False)
class _Stated:
    """The images about which somebody has stated a finding, in order of id."""

    ids: Numbers
    states: dict[str, NDArray[np.int8]]
    boxes: dict[int, dict[str, list[Box]]]

    @classmethod
    def read(cls, collection: Collection, only: list[int] | None = None) -> "_Stated":
        present, absent = (images_by_finding(collection, s, only) for s in ("present", "absent"))
        ids = np.zeros(0, np.int64)
        for images in (*present.values(), *absent.values()):
            ids = np.union1d(ids, images) if not np.isin(images, ids).all() else ids
        states = {name: np.full(len(ids), UNREAD, np.int8) for name in (*present, *absent)}
        for state, by_name in ((ABSENT, absent), (PRESENT, present)):
            for name, images in by_name.items():
                states[name][ids.searchsorted(images)] = state
        rows = with_findings(collection) if only is None else Findings.objects.filter(pk__in=only)
        boxes = {}
        for some in chunks(list(rows.exclude(outlines={}).values_list("pk", flat=True)), CHUNK):
            for image, statements in statements_of(some).items():
                boxes[image] = {
                    each.name: [_around(np.array(outline)) for outline in each.outlines if outline]
                    for each in statements
                    if any(each.outlines)
                }
        return cls(ids, states, boxes)

    def updated(self, changed: list[int], collection: Collection) -> "_Stated":
        fresh, same = _Stated.read(collection, changed), ~np.isin(self.ids, changed)
        ids = np.concatenate([self.ids[same], fresh.ids])
        order = np.argsort(ids, kind="stable")
        states = {
            name: np.concatenate([self.column(name)[same], fresh.column(name)])[order]
            for name in {*self.states, *fresh.states}
        }
        kept = {image: self.boxes[image] for image in self.boxes.keys() - set(changed)}
        return _Stated(ids[order], states, kept | fresh.boxes)

    def column(self, name: str) -> NDArray[np.int8]:
        return self.states.get(name, np.full(len(self.ids), UNREAD, np.int8))


def _around(points: NDArray[np.float64]) -> Box:
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return left, top, right, bottom


_stated = Follower(_Stated.read, _Stated.updated)


def images_read_for(collection: Collection, finding: str) -> Numbers:
    """The images in which somebody has stated that it is present or absent."""
    stated = _stated.get(collection)
    return stated.ids[stated.column(finding) != UNREAD]


def readings_of(collection: Collection) -> Readings:
    """Of all searchable images. Predictions count as unread.

    A finding has a column if it is present on one of them. An image's category is its main label.
    """
    roster, stated = roster_of(collection), _stated.get(collection)
    ids, labels = roster.images.ids, roster.labels(Level.LABEL)
    here, there = np.isin(ids, stated.ids), np.isin(stated.ids, ids)
    names = sorted(name for name, own in stated.states.items() if (own[there] == PRESENT).any())
    states = np.full((len(ids), len(names)), UNREAD, np.int8)
    for column, name in zip(states.T, names, strict=True):
        column[here] = stated.states[name][there]
    columns = {name: at for at, name in enumerate(names)}
    outlines = [
        Outline(image, columns[name], boxes)
        for image in ids[among(ids, np.fromiter(stated.boxes, np.int64))].tolist()
        for name, boxes in stated.boxes[image].items()
        if name in columns and states[ids.searchsorted(image), columns[name]] == PRESENT
    ]
    main, weights = labels.main, np.ones(len(ids))
    return Readings(roster.images, tuple(names), states, labels.names, main, weights, outlines)


def load_features(
    store: DatabaseStore, plan: Plan, readings: Readings
) -> tuple[References[NDArray[np.int8]], Readings]:
    """Computes what is missing. Returns the textures, and the readings with their outlines' films.

    Both leave out the images whose texture cannot be computed, or that were deleted meanwhile.
    """
    model, ids = Model(plan), readings.images.ids
    outlined = np.unique([outline.image for outline in readings.outlines]).astype(np.int64)
    store.runner.complete(model, [TEXTURE], ids)
    store.runner.complete(model, [GRID, FRAME], outlined)
    readings = readings.take(np.flatnonzero(~runner.failed(model, ids)))
    textures = store.features(model, TEXTURE, readings.images)
    there = np.flatnonzero(~np.isin(readings.images.ids, list(store.deleted)))
    rows, films = [contexts.context_id(model.contexts[name]) for name in (GRID, FRAME)], {}
    for some in chunks(outlined.tolist(), CHUNK):
        grids, frames = (contexts.load(row, some) for row in rows)
        for image in grids.keys() & frames.keys():
            films[image] = Film(unpack(bytes(grids[image])), unpack(bytes(frames[image])))
    kept = References[NDArray[np.int8]](textures.data, textures.slots[there])
    return kept, replace(readings.take(there), films=films)
