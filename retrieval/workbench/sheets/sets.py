"""The features of a set of images: fits and result matrices."""

from typing import Any

import numpy as np
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.http import urlencode
from numpy.typing import NDArray

from features.codes import Level
from features.engine import replay
from features.engine.contexts import Context
from features.engine.store import Numbers
from features.engine.values import Distances, Rows
from features.visualisation import pictures
from features.visualisation.panels import Axis, Panel, View, layout, view_of
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection, Image
from retrieval.evaluation import matrices
from retrieval.evaluation.contexts import visible
from retrieval.pipeline import models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.encoding import unpack, unpack_fit
from retrieval.pipeline.matrices import open_matrix
from retrieval.pipeline.roster import roster_of
from retrieval.workbench.sheets.base import FeatureSheet, Strip, listed_fits, urls_of, visible_fits

STRIP = 8
#: The most rows and columns of a matrix that are drawn.
CELLS = 512
WITHHELD = (
    "An image that it was fitted to has since been held, masked or deleted, and may show in its "
    "values. Only admins see them."
)


def fit_sheet(request: HttpRequest, pk: int) -> FeatureSheet:
    fit = _fit(request, pk)
    members, count = _members(fit)
    sheet = _sheet(request, fit.context, fit.collection, members)
    sheet.id, sheet.created = fit.pk, fit.created
    shown = [(image, "") for image in members[:STRIP].tolist()]
    sheet.strips = [Strip(f"Estimated from {count:,} images", shown)] if shown else []
    arrays = unpack_fit(bytes(fit.value))
    if _withheld(request, fit):
        sheet.problem = WITHHELD
        sheet.view = View(facts={name: layout(array) for name, array in arrays.items()})
    else:
        sheet.view = view_of(fit.context.type, arrays)
        url = reverse("feature-fit-file", args=[pk])
        sheet.downloads = {f"{name}.npy": f"{url}?{urlencode({'array': name})}" for name in arrays}
    return sheet


def fit_array(request: HttpRequest, pk: int, name: str) -> NDArray[Any]:
    fit = _fit(request, pk)
    if _withheld(request, fit):
        raise PermissionDenied(WITHHELD)
    if name not in (arrays := unpack_fit(bytes(fit.value))):
        raise Http404(f"Choose one of this fit's arrays: {', '.join(arrays)}.")
    return arrays[name]


def _fit(request: HttpRequest, pk: int) -> models.Fit:
    fits = listed_fits(request, visible_fits(request).filter(pk=pk))
    return get_object_or_404(fits.select_related("context", "collection"))


def _members(fit: models.Fit) -> tuple[Numbers, int]:
    """The fit's images that are still searchable and unchanged, and how many it had in all."""
    digests = unpack(bytes(fit.members)) if fit.members else np.zeros(0, np.int64)
    images = roster_of(fit.collection).images
    return images.ids[np.isin(images.digests, digests)], len(digests)


def _withheld(request: HttpRequest, fit: models.Fit) -> bool:
    members, count = _members(fit)
    return len(members) < count and not has_role(request, Role.ADMIN)


def matrix_sheet(request: HttpRequest, pk: int) -> FeatureSheet:
    matrix = get_object_or_404(matrices.visible(request), pk=pk)
    collections = list(matrix.collections.all())
    samples, references = matrices.ids_of(matrix)
    rows, columns = _by_class(samples, collections), _by_class(references, collections)
    source = matrix.context or Context(
        "imported", Distances.feature_type.name, matrices.name_of(matrix)
    )
    sheet = _sheet(request, source, collections[0], samples[rows])
    sheet.id, sheet.created = matrix.pk, matrix.created
    try:
        values = open_matrix(matrix)
    except (OSError, ValueError):
        sheet.problem = "Its file is missing from the storage. The next evaluation makes it again."
        return sheet
    sheet.downloads = {"matrix.npz": reverse("matrix-file", args=[pk])}
    if not len(rows) or not len(columns):
        return sheet
    sign = -1 if matrix.is_score else 1
    drawn = sign * values[np.ix_(_spaced(rows, CELLS), _spaced(columns, CELLS))]
    ranks = drawn.argsort(axis=1).argsort(axis=1) / drawn.shape[1]
    caption = "a row per sample, both sides sorted by label; the nearer, the brighter"
    facts = {"samples": f"{len(rows):,}", "references": f"{len(columns):,}"}
    axes = Axis.counting("reference", len(columns)), Axis.counting("sample", len(rows))
    sheet.view = View([Panel(caption, pictures.heat((1 - ranks) ** 4), axes)], facts)
    for row in _spaced(rows, 3):
        others = columns[references[columns] != samples[row]]
        nearest = others[np.argsort(sign * values[row, others], kind="stable")[: STRIP - 1]]
        images = [(int(references[column]), f"{values[row, column]:.4g}") for column in nearest]
        title = f"The row of image {samples[row]}, nearest first"
        sheet.strips.append(Strip(title, [(int(samples[row]), "sample"), *images]))
    return sheet


def _by_class(ids: Numbers, collections: list[Collection]) -> Rows:
    """The positions of the images that are still searchable, in the order of their labels."""
    names, found = np.full(len(ids), "", object), np.zeros(len(ids), bool)
    for roster in map(roster_of, collections):
        here, labels = np.isin(ids, roster.images.ids), roster.labels(Level.LABEL)
        classes = labels.classes[np.searchsorted(roster.images.ids, ids[here]), 0]
        names[here] = np.array([*labels.names, ""], object)[classes]
        found |= here
    return np.flatnonzero(found)[np.argsort(names[found], kind="stable")]


def _spaced(rows: Rows, count: int) -> Rows:
    return rows[:: -(-len(rows) // count)]


def _sheet(
    request: HttpRequest, source: models.Context | Context, collection: Collection, ids: Numbers
) -> FeatureSheet:
    """A sheet whose lineage shows the per-image features of the first of the images."""
    context, readers = source, []
    if isinstance(context, models.Context):
        uses = visible(request, models.Context.objects.filter(inputs__source=context)).order_by(
            "pk"
        )
        keys = [*dict(uses.values_list("name", "key")).values()]
        contexts = Stored.with_keys([context.key, *keys]).contexts
        context, readers = contexts[context.key], [contexts[key] for key in keys]
    image = Image.objects.select_related("collection").filter(pk__in=ids[:1].tolist()).first()
    lineage = replay.lineage([context]) | {reader.key: reader for reader in readers}
    home = f"{reverse('archive')}?{urlencode({'collection': collection.name})}"
    sheet = FeatureSheet(
        context, f"collection {collection}", home, lineage, urls_of(request, lineage, image)
    )
    for each in filter(replay.is_per_image, [*context.inputs.values(), *readers] if image else []):
        sheet.pictures[each.key] = f"{reverse('feature-picture', args=[each.key])}?image={ids[0]}"
    return sheet
