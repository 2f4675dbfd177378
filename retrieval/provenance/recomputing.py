"""Computes features from their stored contexts, for showing. Nothing is written."""

from collections.abc import Container, Sequence

from django.db.models import QuerySet
from django.http import Http404, HttpRequest

from features.engine import replay
from features.engine.contexts import ROOT_CONTEXT, Context
from features.engine.network import ROOT
from retrieval.archive.models import Collection
from retrieval.evaluation import contexts
from retrieval.pipeline import models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.models import Fit
from retrieval.pipeline.tasks import Task


def visible_fits(request: HttpRequest) -> QuerySet[Fit]:
    return Fit.objects.filter(collection__in=Collection.objects.visible_to(request))


def listed_fits(request: HttpRequest, fits: QuerySet[Fit]) -> QuerySet[Fit]:
    """Without those that only others' private experiments have."""
    rows = models.Context.objects.filter(pk__in=fits.values("context"))
    return fits.filter(context__in=contexts.visible(request, rows))


def per_image_context(key: str, stored: Stored) -> Context:
    context = ROOT_CONTEXT if key == ROOT_CONTEXT.key else stored.contexts.get(key)
    if context is None or not replay.is_per_image(context):
        raise Http404("Images have no such feature. Its context may have been pruned.")
    return context


def task_for(request: HttpRequest, targets: Sequence[Context], stored: Stored) -> Task:
    """Its steps are named after their contexts, and its targets are in the given order."""
    names: dict[str, str] = {}
    for key, context in replay.lineage(targets, through_fits=False).items():
        names[key] = f"{context.name} {key}" if context.name in names.values() else context.name
    keys = {name: key for key, name in names.items() if name != ROOT}
    return Task.restored([names[c.key] for c in targets], keys, stored, visible_fits(request))


def why_lost(context: Context, at_hand: Container[str]) -> str:
    """Why a feature cannot be had, given the keys of the stored features and fits, or ""."""
    if context.key in at_hand:
        return ""
    if replay.is_fit(context):
        return f"The fit {context.name} is gone, or belongs to a collection that you cannot see."
    reasons = (why_lost(source, at_hand) for source in context.inputs.values())
    return replay.obstacle(context) or next(filter(None, reasons), "")
