"""What the feature browser shows of one feature, whatever its kind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from features.engine import replay
from features.engine.collect import collect
from features.engine.contexts import Context
from features.engine.methods import catalogue
from features.views import View
from retrieval.archive.models import Image
from retrieval.evaluation import matrices
from retrieval.provenance.recomputing import visible_fits


@dataclass(frozen=True)
class Entry:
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
class Sheet:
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
    def inputs(self) -> list[Entry]:
        return [self._entry(source, port) for port, source in self.context.inputs.items()]

    @property
    def derived(self) -> list[Entry]:
        return list(map(self._entry, users(self.context, self.contexts)))

    @property
    def description(self) -> str:
        method = catalogue().get(self.context.method)
        return method.description.partition("\n\n")[0].replace("``", "") if method else ""

    @property
    def obstacle(self) -> str:
        return replay.obstacle(self.context) if self.context.version else ""

    def _entry(self, context: Context, port: str = "") -> Entry:
        key = context.key
        return Entry(context, self.urls.get(key, ""), self.pictures.get(key, ""), port)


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
