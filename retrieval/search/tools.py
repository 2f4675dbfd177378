"""The panels of a result's tools. Each is fetched when it is first opened, and runs no search."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from retrieval.accounts.models import User
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import Collection
from retrieval.core.versions import version_of
from retrieval.pipeline.experiments import visible
from retrieval.search import saved_queries, steps
from retrieval.search.filters import FILTERS
from retrieval.search.forms import LEVELS
from retrieval.search.models import Query, TeachingSet, origins
from retrieval.search.pages import step_at, usual_experiment
from retrieval.search.queries import examples_of, with_options

#: How many of a user's other queries are offered for AND and OR.
OTHERS = 20

Context = dict[str, Any]


@require_safe
def panel(request: HttpRequest) -> HttpResponse:
    """``result`` is the address of the result's page, and ``tool`` names the panel."""
    if (name := request.GET.get("tool", "")) not in _TOOLS:
        raise Http404("There is no such tool.")
    query, given = step_at(request, request.GET.get("result", ""))
    spec = with_options(query.spec, given)
    collection, collections = searched_collection(request, spec["options"])
    if collection is None:
        raise Http404("There is no collection yet.")
    context = {
        "query": query,
        "here": request.GET["result"],
        "draft": f"{name} {query.pk or origins(spec)[0]}",
        "collection": collection,
        "collections": collections,
        "chosen": spec["options"],
        "combined": bool(spec["operands"]),
    }
    return render(request, f"search/tools/_{name}.html", context | _TOOLS[name](request, context))


def offered(owned: bool) -> list[tuple[str, str]]:
    """The name and the text of each tool. Only a query's owner keeps and shares it."""
    return [(name, name.capitalize()) for name in _TOOLS if owned or name not in ("keep", "share")]


def searched_collection(
    request: HttpRequest, options: dict[str, Any]
) -> tuple[Collection | None, list[Collection]]:
    """A step's collection, or the default if that one is closed, and all that the user may see."""
    default, collections = chosen_collection(request, "")
    named = (each for each in collections if each.name == options["collection"])
    return next(named, default), collections


def choices(request: HttpRequest, collection: Collection) -> Context:
    """What search/_options.html offers."""
    return {
        "experiments": [each for each in visible(request) if not each.obstacle],
        "usual": usual_experiment(request, collection),
        "levels": [(level.value, words) for level, words in LEVELS.items()],
    }


def _options(request: HttpRequest, context: Context) -> Context:
    return choices(request, context["collection"])


def _filters(request: HttpRequest, context: Context) -> Context:
    query, collection, chosen = context["query"], context["collection"], context["chosen"]
    controls = {k: v for kind in FILTERS for k, v in kind.controls(collection, chosen).items()}
    examples = examples_of(query, origins(query.spec), request).values()
    if not (chosen.get("patient") or any(each.source.patient for each in examples)):
        del controls["patient"]
    return {"controls": controls}


def _combine(request: HttpRequest, context: Context) -> Context:
    query = context["query"]
    if not query.pk:
        return {}
    numbered = enumerate(steps.history(query), 1)
    others = saved_queries.listed(request).filter(owner=request.user.pk).exclude(pk=query.first)
    others = others.filter(asked__options__collection=context["collection"].name)
    return {
        "other_steps": [(number, step) for number, step in numbered if step != query],
        "other_queries": others[:OTHERS] if query.owner_id == request.user.pk else [],
    }


def _collect(request: HttpRequest, context: Context) -> Context:
    return {"sets": TeachingSet.objects.filter(owner=request.user.pk)}


def _keep(request: HttpRequest, context: Context) -> Context:
    root = _root(request, context["query"])
    return {"root": root, "seen": version_of(saved_queries.naming_of(root) if root else None)}


def _share(request: HttpRequest, context: Context) -> Context:
    root = _root(request, context["query"])
    colleagues = User.objects.filter(is_active=True).exclude(pk=request.user.pk or 0)
    return {
        "root": root,
        "seen": version_of(saved_queries.sharing_of(root) if root else None),
        "colleagues": colleagues.order_by("username"),
        "shared_with": set(root.shared_with.all()) if root else (),
    }


def _export(request: HttpRequest, context: Context) -> Context:
    return {"export": f"{context['here']}{'&' if '?' in context['here'] else '?'}as="}


def _root(request: HttpRequest, query: Query) -> Query | None:
    return saved_queries.own_root(request, query.pk) if query.pk else None


_TOOLS = {
    "filters": _filters,
    "combine": _combine,
    "collect": _collect,
    "keep": _keep,
    "share": _share,
    "export": _export,
    "options": _options,
}
