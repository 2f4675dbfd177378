"""The features of one archive image."""

from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Max, Q
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from django.urls import reverse
from numpy.typing import NDArray

from features.engine import replay
from features.engine.contexts import ROOT_CONTEXT, Context
from features.engine.executor import StepFailed
from features.engine.types import Picture
from features.imaging import UnreadableImage
from features.visualisation import pictures, thumbnails
from features.visualisation.panels import picture_of, view_of
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.decoding import decode_original
from retrieval.archive.models import Image
from retrieval.evaluation import matrices
from retrieval.evaluation.contexts import shown, visible
from retrieval.pipeline import models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.encoding import unpack
from retrieval.workbench.sheets.base import (
    FeatureSheet,
    per_image_context,
    task_for,
    urls_of,
    users,
    visible_fits,
    why_lost,
)

#: The longest side of ROOT.
ROOT_SIDE = 1024


class ImageFeatures:
    """An image's stored features, and the contexts on the way to them and to ``key``."""

    def __init__(self, request: HttpRequest, pk: int, key: str) -> None:
        images = Image.objects.visible_to(request).select_related("collection")
        self.request, self.image = request, get_object_or_404(images, pk=pk)
        rows = self.image.features.select_related("context")
        self.rows = {row.context.key: row for row in rows}
        self.stored = Stored.with_keys([key, *self.rows])
        self.context = per_image_context(key, self.stored)

    def values(self, contexts: list[Context]) -> dict[str, NDArray[Any] | Exception]:
        """Each context's value by key, stored or computed again, or the error that prevents it."""
        fits = visible_fits(self.request).filter(context__key__in=self.stored.contexts)
        at_hand = {*self.rows, *fits.values_list("context__key", flat=True)}
        found: dict[str, Any] = {}
        for context in contexts:
            if context.key in self.rows:
                found[context.key] = unpack(bytes(self.rows[context.key].value))
            elif reason := why_lost(context, at_hand):
                found[context.key] = StepFailed(f"It is not reproducible. {reason}")
        if rest := [context for context in contexts if context.key not in found]:
            task = task_for(self.request, rest, self.stored)
            compute = partial(thumbnails.outcomes, task.plan, task.targets)
            [[item]] = task.each(compute, [self.image.pk], isolated=False)
            each = item.outcome if isinstance(item.outcome, list) else [item.outcome] * len(rest)
            found |= {context.key: value for context, value in zip(rest, each, strict=True)}
        return found

    def picture(self) -> Picture | None:
        try:
            return decode_original(self.image).pixels
        except (UnreadableImage, FileNotFoundError):
            return None

    def may_download(self, value: NDArray[Any]) -> bool:
        """A feature of about ROOT's size is as good as the original, which only admins may have."""
        width, height = self.image.width, self.image.height
        pixels = width * height / (-(-max(width, height) // ROOT_SIDE)) ** 2
        full_size = _unscaled(self.context) and value.size >= pixels / 2
        return not full_size or has_role(self.request, Role.ADMIN)


def _unscaled(context: Context) -> bool:
    sources = [source for source in context.inputs.values() if not replay.is_fit(source)]
    return context == ROOT_CONTEXT or (context.method != "scale" and any(map(_unscaled, sources)))


def image_sheet(request: HttpRequest, pk: int, key: str = ROOT_CONTEXT.key) -> FeatureSheet:
    features = ImageFeatures(request, pk, key)
    image, context, row = features.image, features.context, features.rows.get(key)
    lineage = _lineage(features)
    urls = urls_of(request, lineage, image)
    sheet = FeatureSheet(context, str(image), image.get_absolute_url(), lineage, urls)
    beside = [*context.inputs.values(), *users(context, lineage.values())]
    drawn = {c.key: c for c in beside if replay.is_per_image(c) and c != ROOT_CONTEXT}
    values = features.values([context, *drawn.values()])
    sheet.pictures[ROOT_CONTEXT.key] = reverse("thumbnail", args=[pk])
    for each in drawn.values():
        if not isinstance(value := values[each.key], Exception):
            sheet.pictures[each.key] = pictures.data_url(picture_of(each, value), pictures.SIDE)
    if row:
        sheet.id, sheet.created = row.pk, row.created
    elif context == ROOT_CONTEXT:
        sheet.created = image.created
    if isinstance(value := values[key], Exception):
        sheet.problem = str(value)
        return sheet
    sheet.view = view_of(context.type, value, context, features.picture)
    if features.may_download(value):
        sheet.downloads[f"{context.method}.npy"] = reverse("feature-file", args=[pk, key])
    return sheet


def feature_sheet(request: HttpRequest, pk: int) -> FeatureSheet:
    """The sheet of the stored feature with this id."""
    row = get_object_or_404(models.Feature.objects.select_related("context"), pk=pk)
    get_object_or_404(visible(request, models.Context.objects.filter(pk=row.context_id)))
    return image_sheet(request, row.image_id, row.context.key)


def image_value(request: HttpRequest, pk: int, key: str) -> tuple[str, NDArray[Any]]:
    """A file name and the feature's value, for a download."""
    features = ImageFeatures(request, pk, key)
    if isinstance(value := features.values([features.context])[key], Exception):
        raise Http404(str(value))
    if not features.may_download(value):
        raise PermissionDenied("Only admins may download full-size pictures.")
    return f"{features.context.method}-{pk}", value


def _lineage(features: ImageFeatures) -> dict[str, Context]:
    """What it came from, the image's features that came from it, and the fits and matrices."""
    context, following = features.context, {features.context.key}
    own = [features.stored.contexts[key] for key in features.rows]
    own = [*replay.lineage(own, through_fits=False).values()]
    for each in own:
        if not replay.is_fit(each) and following & {c.key for c in each.inputs.values()}:
            following.add(each.key)
    following &= shown(features.request, features.stored)
    descendants = {each.key: each for each in own if each.key in following}
    return replay.lineage([context], through_fits=False) | descendants | _of_sets(features)


def _of_sets(features: ImageFeatures) -> dict[str, Context]:
    """The newest fit and result matrix of each name that read this context in this collection."""
    collection = features.image.collection
    tables = matrices.visible(features.request).filter(collections=collection).values("context")
    readers = models.Context.objects.filter(
        Q(pk__in=collection.fits.values("context")) | Q(pk__in=tables),
        inputs__source__key=features.context.key,
    )
    newest = (
        visible(features.request, readers).values("name").annotate(last=Max("pk")).values("last")
    )
    rows = models.Context.objects.filter(pk__in=newest)
    contexts = Stored.of(rows).contexts
    return {key: contexts[key] for key in rows.values_list("key", flat=True)}
