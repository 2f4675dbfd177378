"""The features of a query: every node of its experiment, from its picture to its posteriors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from django.http import Http404, HttpRequest
from django.urls import reverse
from django.utils.http import urlencode
from numpy.typing import NDArray
from rest_framework.exceptions import ValidationError

from features.codes import describe
from features.engine import replay
from features.engine.contexts import Context
from features.engine.executor import Answer, StepFailed, compute, turned
from features.engine.network import ROOT
from features.engine.store import Numbers
from features.engine.values import Candidates, Distances, Posteriors
from features.visualisation import pictures, thumbnails
from features.visualisation.panels import FEW, Panel, View, picture_of, view_of
from retrieval.archive.categories import code_table
from retrieval.archive.models import Image
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.models import Feature
from retrieval.pipeline.searcher import Preparing
from retrieval.search.pages import result_at
from retrieval.search.queries import Example, Search
from retrieval.search.ranking import Ranking
from retrieval.search.serializers import reasons
from retrieval.search.services import FAILURES
from retrieval.workbench.sheets.base import (
    FeatureSheet,
    Strip,
    per_image_context,
    task_for,
    urls_of,
    users,
    why_lost,
)
from retrieval.workbench.sheets.images import ImageFeatures

NEAREST = 16


@dataclass
class Trace:
    """The way of a query's first example through its experiment, before filters and feedback."""

    example: Example
    search: Search
    answer: Answer
    #: By node.
    contexts: dict[str, Context]
    #: The image of each row.
    images: Numbers

    @classmethod
    def at(cls, request: HttpRequest, url: str) -> "Trace":
        try:
            example, result = result_at(request, url)
            ranking = Ranking(
                Search(
                    result.search.collection,
                    result.search.experiment,
                    result.search.options,
                    examples=[example],
                )
            )
            found = ranking.answer(example)
            found.values.setdefault(ROOT, example.picture)
            if example.in_archive and not found.turn:
                found.values.update(_stored(example, ranking.model.contexts))
        except ValidationError as error:
            raise Http404(reasons(error)) from None
        except (Preparing, FileNotFoundError, *FAILURES) as error:
            raise Http404(f"That query has no result now. {error}") from None
        return cls(example, result.search, found, ranking.model.contexts, ranking.ids)

    def node(self, name: str) -> str:
        name = name or self.answer.plan.outputs["distances"]
        if name not in self.contexts or replay.is_fit(self.contexts[name]):
            raise Http404(f"The experiment computes no {name} for a query.")
        return name

    def value(self, node: str) -> Any:
        try:
            return compute(self.answer.plan, node, self.answer.values)
        except StepFailed as error:
            raise Http404(f"This query has no such value. {error}") from None

    def array(self, node: str) -> NDArray[Any] | None:
        """What can be downloaded: not the whole index, and nothing as large as the picture."""
        value = self.value(node)
        if isinstance(value, Distances):
            rows, distances = value.nearest()
            return _records({"image": self.images[rows], "distance": distances})
        if isinstance(value, Posteriors):
            return _records({"class": value.names, "probability": value.probabilities})
        if isinstance(value, Candidates):
            return self.images[value.ranked]
        small = isinstance(value, np.ndarray) and value.size < self.example.picture.size / 2
        return value if small else None


def _stored(example: Example, contexts: dict[str, Context]) -> dict[str, NDArray[Any]]:
    """All the example's stored features, by node. An inserted one can only be had this way."""
    rows = dict(
        Feature.objects.filter(image=example.source.pk).values_list("context__key", "value")
    )
    return {node: unpack(bytes(rows[c.key])) for node, c in contexts.items() if c.key in rows}


def _records(columns: dict[str, Any]) -> NDArray[Any]:
    arrays = [np.asarray(column) for column in columns.values()]
    return np.rec.fromarrays(
        arrays, [(name, a.dtype) for name, a in zip(columns, arrays, strict=True)]
    )


def query_sheet(request: HttpRequest) -> FeatureSheet:
    """Of the ``node`` of the result whose address is ``result``."""
    url = request.GET.get("result", "")
    trace = Trace.at(request, url)
    node, source = trace.node(request.GET.get("node", "")), trace.example.source
    context, lineage = trace.contexts[node], replay.lineage(trace.contexts.values())
    nodes = {c.key: name for name, c in trace.contexts.items() if not replay.is_fit(c)}
    asked = {key: urlencode({"result": url, "node": name}) for key, name in nodes.items()}
    urls = {key: f"{reverse('feature-query')}?{query}" for key, query in asked.items()}
    urls = urls_of(request, lineage, None) | urls
    back = source.get_absolute_url()
    sheet = FeatureSheet(
        context, f"{source}, searched with {trace.search.experiment.name}", back, lineage, urls
    )
    value = trace.value(node)
    sheet.view = _posteriors(value, trace.search) or view_of(
        context.type, value, context, lambda: trace.example.picture
    )
    if trace.array(node) is not None:
        sheet.downloads[f"{node}.npy"] = f"{reverse('feature-query-file')}?{asked[context.key]}"
    if isinstance(value, Distances):
        nearest = zip(*value.nearest(NEAREST), strict=True)
        images = [(int(trace.images[row]), f"{distance:.4g}") for row, distance in nearest]
        sheet.strips = [Strip("Nearest by this distance", images)]
    for each in [*context.inputs.values(), *users(context, lineage.values())]:
        if replay.is_per_image(each):
            pixels = picture_of(each, trace.value(nodes[each.key]))
            sheet.pictures[each.key] = pictures.data_url(pixels, pictures.SIDE)
    return sheet


def _posteriors(value: Any, search: Search) -> View | None:
    if not isinstance(value, Posteriors) or not value.names:
        return None
    table, best = code_table(), value.ranked()[:FEW]
    names = [describe(name, search.level, table) for name, _ in best]
    facts = {
        f"{n}. {name}": f"{p:.1%}"
        for n, (name, (_, p)) in enumerate(zip(names, best, strict=True), 1)
    }
    shares = np.array([100 * p for _, p in best])
    return View([Panel.bars("posteriors, best first", shares, "rank", "posterior, %")], facts)


def example_picture(request: HttpRequest, example: Example, key: str, turn: int) -> pictures.Pixels:
    """A query's feature in any context, after its turn. Raises StepFailed."""
    if isinstance(example.source, Image) and not turn:
        features = ImageFeatures(request, example.source.pk, key)
        context, value = features.context, features.values([features.context])[key]
    else:
        context = per_image_context(key, stored := Stored.with_keys([key]))
        task = task_for(request, [context], stored)
        if reason := why_lost(context, {task.contexts[name].key for name in task.fits}):
            raise StepFailed(reason)
        known = {**task.fits, ROOT: turned(example.picture, turn)}
        [value] = thumbnails.outcomes(task.plan, task.targets, known)
    if isinstance(value, Exception):
        raise StepFailed(str(value))
    return picture_of(context, value)
