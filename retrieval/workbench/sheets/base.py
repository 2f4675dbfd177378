"""What the feature browser shows of one feature, which it computes again if need be."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from features.engine import replay
from features.engine.collect import collect
from features.engine.contexts import ROOT_CONTEXT, Context
from features.engine.methods import catalogue
from features.engine.network import ROOT
from features.visualisation.panels import View
from retrieval.archive.models import Collection, Image
from retrieval.evaluation import contexts, matrices
from retrieval.pipeline import models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.extraction import Task
from retrieval.pipeline.models import Fit


def visible_fits(request: HttpRequest) -> QuerySet[Fit]:
    return Fit.objects.filter(collection__in=Collection.objects.visible_to(request))


def listed_fits(request: HttpRequest, fits: QuerySet[Fit]) -> QuerySet[Fit]:
    """Leaves out the fits that occur only in other users' private experiments."""
    rows = models.Context.objects.filter(pk__in=fits.values("context"))
    return fits.filter(context__in=contexts.visible(request, rows))


def per_image_context(key: str, stored: Stored) -> Context:
    context = ROOT_CONTEXT if key == ROOT_CONTEXT.key else stored.contexts.get(key)
    if context is None or not replay.is_per_image(context):
        raise Http404("Images have no such feature. Its context may have been pruned.")
    return context


def task_for(request: HttpRequest, targets: Sequence[Context], stored: Stored) -> Task:
    """A task that computes the targets, in their order. Its steps are named after contexts."""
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


@dataclass(frozen=True)
class Relative:
    """A neighbour in the lineage."""

    context: Context
    url: str
    picture: str
    port: str = ""


@dataclass(frozen=True)
class Strip:
    """Some images, each with a caption."""

    title: str
    images: list[tuple[int, str]]


@dataclass
class FeatureSheet:
    context: Context
    #: What it is a feature of, and that thing's page.
    subject: str
    subject_url: str
    #: The whole lineage, each after its inputs.
    lineage: dict[str, Context]
    #: By key, as far as there are any.
    urls: Mapping[str, str]
    pictures: dict[str, str] = field(default_factory=dict)
    view: View = field(default_factory=View)
    #: Why there is no view.
    problem: str = ""
    #: Its row and that row's time, if it is stored.
    id: int | None = None
    created: datetime | None = None
    #: URLs by file name.
    downloads: dict[str, str] = field(default_factory=dict)
    strips: list[Strip] = field(default_factory=list)

    @property
    def contexts(self) -> list[Context]:
        return list(self.lineage.values())

    @property
    def inputs(self) -> list[Relative]:
        return [self._entry(source, port) for port, source in self.context.inputs.items()]

    @property
    def derived(self) -> list[Relative]:
        return list(map(self._entry, users(self.context, self.contexts)))

    @property
    def description(self) -> str:
        method = catalogue().get(self.context.method)
        return method.description.partition("\n\n")[0].replace("``", "") if method else ""

    @property
    def obstacle(self) -> str:
        return replay.obstacle(self.context) if self.context.version else ""

    def _entry(self, context: Context, port: str = "") -> Relative:
        key = context.key
        return Relative(context, self.urls.get(key, ""), self.pictures.get(key, ""), port)


def users(context: Context, among: Iterable[Context]) -> list[Context]:
    return [c for c in among if any(source.key == context.key for source in c.inputs.values())]


def urls_of(
    request: HttpRequest, contexts: Mapping[str, Context], image: Image | None
) -> dict[str, str]:
    """The page of each context that has one. Per-image contexts are shown for ``image``."""
    fits = visible_fits(request).filter(context__key__in=contexts).order_by("pk")
    tables = matrices.visible(request).filter(context__key__in=contexts).order_by("pk")
    urls = {
        key: reverse(name, args=[pk])
        for name, rows in (("feature-fit", fits), ("feature-matrix", tables))
        for key, pk in rows.values_list("context__key", "pk")
    }
    for key, context in contexts.items():
        if image and replay.is_per_image(context):
            urls[key] = reverse("feature", args=[image.pk, key])
        elif image and context.method == collect.__name__:
            shown = {"collection": image.collection.name, "context": context.inputs["feature"].key}
            urls[key] = f"{reverse('archive')}?{urlencode(shown)}"
    return urls
