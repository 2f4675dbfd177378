"""The context switch: with ``?context=KEY``, a page's radiographs become their features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from django.db.models import Q
from django.http import HttpRequest

from features.codes import Level
from features.engine import replay
from features.engine.contexts import ROOT_CONTEXT, Context
from features.engine.plan import Plan, Scope
from features.engine.types import ARRAY, TYPES
from features.visualisation.thumbnails import thumbnail
from retrieval.archive.models import Collection, Image
from retrieval.evaluation.contexts import shown
from retrieval.pipeline import models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.experiments import Experiment
from retrieval.workbench.sheets.base import per_image_context, task_for

#: How many of the newest contexts are offered besides the experiment's.
MOST = 300

Pairs = tuple[tuple[str, str], ...]


#: What ``thumbnail`` gives, or why there is none.
Thumbnail = tuple[str, bool] | Exception


def thumbnails(request: HttpRequest, key: str, images: Sequence[int]) -> dict[int, Thumbnail]:
    """``thumbnail`` for each of the images that the user may see, or why it has none."""
    context = per_image_context(key, stored := Stored.with_keys([key]))
    task = task_for(request, [context], stored)
    visible = Image.objects.visible_to(request).filter(pk__in=images).values_list("pk", flat=True)
    draw = partial(thumbnail, task.plan, task.targets[0], context)
    batches = task.each(draw, list(visible), isolated=False, chunk=len(images) + 1)
    return {item.image.pk: item.outcome for batch in batches for item in batch}


@dataclass(frozen=True)
class ContextChoice:
    key: str
    name: str
    type: str
    #: Whether the current experiment uses it.
    current: bool


def choices(
    request: HttpRequest, collection: Collection, experiment: Experiment | None, chosen: str = ""
) -> list[ContextChoice]:
    """The experiment's own in the order of its steps, and then the others by name.

    Of contexts that differ only in their fits, the experiment's or else the newest stands for all.
    """
    plan = experiment.plan if experiment and not experiment.obstacle else None
    current = collection.preparations.filter(plan=plan.key).first() if plan else None
    salts = current.salts[Level.LABEL] if current else {}
    others = [name for name, kind in TYPES.items() if not kind.is_a(ARRAY)]
    newest = models.Context.objects.exclude(type__in=others).order_by("-pk").values("pk")[:MOST]
    own = _own(plan, salts) if plan else ()
    wanted = Q(pk__in=newest) | Q(key__in=[chosen, *(key for _, key in own)])
    stored = tuple(models.Context.objects.filter(wanted).values_list("key", flat=True))
    fits = frozenset(collection.fits.values_list("context__key", flat=True))
    found = _stored(stored)
    seen = shown(request, found) | {chosen, *(key for _, key in own)}
    return _offered(tuple(key for key in found.contexts if key in seen), fits, own, chosen)


@lru_cache(maxsize=16)
def _stored(keys: tuple[str, ...]) -> Stored:
    return Stored.with_keys(keys)


@lru_cache(maxsize=64)
def _offered(
    among: tuple[str, ...], fits: frozenset[str], pairs: Pairs, chosen: str
) -> list[ContextChoice]:
    """A context never changes, so the same keys give the same answer."""
    stored, own = Stored.with_keys(among), dict(pairs)
    keys = [chosen, *own.values()]
    named: dict[str, Context] = {}
    for context in sorted(stored.contexts.values(), key=lambda c: (c.key == chosen, c.key in keys)):
        needed = filter(replay.is_fit, replay.lineage([context], through_fits=False).values())
        usable = context.key == chosen or all(fit.key in fits for fit in needed)
        if usable and replay.is_per_image(context) and context != ROOT_CONTEXT:
            named[_caption(context)] = context
    order = [*(name for name in own if name in named), *sorted(named.keys() - own.keys())]
    return [ContextChoice(named[name].key, name, named[name].type, name in own) for name in order]


def _own(plan: Plan, salts: dict[str, str]) -> Pairs:
    """The name and key of each per-image context, with the fits that are now in use."""
    blank = dict.fromkeys((step.name for step in plan.in_scope(Scope.FIT)), "")
    contexts = plan.contexts(blank | salts)
    return tuple((contexts[s.name].name, contexts[s.name].key) for s in plan.in_scope(Scope.IMAGE))


def _caption(context: Context) -> str:
    old = [c for c in replay.lineage([context], through_fits=False).values() if replay.obstacle(c)]
    return " ".join([context.name, *(f"[old: {c.method} {c.version}]" for c in old)])
