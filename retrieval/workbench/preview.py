"""What one node of an unsaved network gives for an archive image."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from features import deadline
from features.codes import Level, describe
from features.descriptors.inserted import inserted
from features.engine import memory
from features.engine.contexts import Context
from features.engine.network import ROOT, Network, NetworkError
from features.engine.plan import Plan
from features.engine.types import PICTURE, Picture
from features.engine.values import Distances, Labels
from features.imaging import UnreadableImage
from features.parallel import cores
from features.visualisation.panels import View, view_of
from retrieval.archive.decoding import decode_original
from retrieval.archive.models import Image
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.models import Feature
from retrieval.pipeline.roster import roster_of

#: Fits and distances see this many other images of the collection. Nothing is stored.
SAMPLE = 40
NEIGHBOURS = 6


@dataclass(frozen=True)
class PreviewNeighbour:
    image: int
    distance: float
    label: str


@dataclass(frozen=True)
class Preview:
    view: View
    #: How many other images it was computed from.
    sample: int = 0
    neighbours: list[PreviewNeighbour] = field(default_factory=list)


def preview(network: Network, node: str, image: Image) -> Preview:
    """Raises NetworkError, StepFailed, Unavailable or UnreadableImage."""
    picture = _picture(image, image.digest)
    if node == ROOT:
        return Preview(view_of(PICTURE.name, picture))
    plan = Plan.upto(network, [node])
    if (step := plan.steps.get(node)) is None:
        raise NetworkError("This source has nothing to show.", node)
    contexts = plan.contexts(dict.fromkeys(network.nodes, ""))
    outside = {
        s.name: contexts[s.name] for s in plan.steps.values() if s.method.function is inserted
    }
    known = {name: _inserted(context, image.pk) for name, context in outside.items()}
    try:
        ids, sample = (
            ([], memory.Collection([])) if step.plain else _sample(image, [*outside.values()])
        )
        value = sample.value(network, node, picture, known)
    except deadline.OutOfTime:
        raise NetworkError(
            "The preview took too long and was stopped. Take smaller icons or fewer distances."
        ) from None
    nearest = zip(*value.nearest(NEIGHBOURS), strict=True) if isinstance(value, Distances) else ()
    neighbours = [
        PreviewNeighbour(ids[row], float(d), _label(sample.labels, row)) for row, d in nearest
    ]
    view = view_of(step.type.name, value, contexts[node], lambda: picture)
    return Preview(view, len(ids), neighbours)


def _inserted(context: Context, image: int) -> Any:
    if stored := Feature.objects.filter(context__key=context.key, image=image).first():
        return unpack(bytes(stored.value))
    raise NetworkError(f"Image {image} has no feature {context.name}. Preview another image.")


def _sample(image: Image, outside: list[Context]) -> tuple[list[int], memory.Collection]:
    """Other images of the collection, among those that have each of these inserted features."""
    roster = roster_of(image.collection)
    for context in outside:
        having = Feature.objects.filter(context__key=context.key).values_list("image", flat=True)
        roster = roster.only(np.isin(roster.images.ids, list(having)))
    rows = roster.images.drawn(SAMPLE + 1)
    rows = rows[roster.images.ids[rows] != image.pk][:SAMPLE]
    images = Image.objects.in_bulk(roster.images.ids[rows].tolist())
    # Large films are slow to decode, and a smaller sample is better than no preview.
    end = time.monotonic() + deadline.seconds_left() / 2
    with ThreadPoolExecutor(cores()) as threads:
        found = threads.map(partial(_picture_before, end), images.values())
        read = dict(zip(images, found, strict=True))
    deadline.check()
    pictures = {pk: picture for pk, picture in read.items() if picture is not None}
    if not pictures:
        raise NetworkError("This node needs other images in the collection to work on.")
    sample = memory.Collection(list(pictures.values()))
    sample.labels = roster.labels(Level.LABEL).take(np.searchsorted(roster.images.ids, [*pictures]))
    for context in outside:
        for row, pk in enumerate(pictures):
            sample.store.remember(context, row, _inserted(context, pk))
    return list(pictures), sample


def _label(labels: Labels, row: int) -> str:
    return "; ".join(describe(labels.names[c]) for c in labels.classes[row] if c >= 0)


def _picture_before(end: float, image: Image) -> Picture | None:
    if time.monotonic() > end:
        return None
    try:
        return _picture(image, image.digest)
    except UnreadableImage:
        return None


@lru_cache(maxsize=SAMPLE + 8)
def _picture(image: Image, digest: str) -> Picture:
    """The digest is only part of the key: it changes whenever the picture does."""
    try:
        picture = decode_original(image).pixels
    except FileNotFoundError:
        raise UnreadableImage("The image's original is missing from the storage.") from None
    picture.flags.writeable = False
    return picture
