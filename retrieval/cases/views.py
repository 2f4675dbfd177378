"""The archive's page: the search box, the facets, the hits, and the actions on a selection."""

import zlib
from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import quote

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode
from django.utils.safestring import SafeString
from django.views.decorators.http import require_POST, require_safe

from features.errors import UserError
from retrieval.accounts.roles import Role, has_role, requires
from retrieval.archive.cards import Card, caption, cards
from retrieval.archive.categories import code_table, is_term
from retrieval.archive.collections import chosen_collection
from retrieval.archive.history import last_change
from retrieval.archive.models import Subject
from retrieval.archive.tree import Tree, tree_of
from retrieval.cases import selections
from retrieval.cases.hits import Facet, Hits
from retrieval.cases.selections import Selection, SelectionOutcome
from retrieval.core.requests import id_in, page_of
from retrieval.review.verdicts import Verdict
from retrieval.search.filters import MOST_SUGGESTIONS, NO_LABEL, WordsFilter
from retrieval.search.models import TeachingSet
from retrieval.search.sets import link_to_set

PAGE = 60
#: A facet lists at most this many values. The others can be found through the search box.
MOST_VALUES = 100
#: These facets are unfolded even when none of their values is chosen.
UNFOLDED = {"category", "finding", "view", "source"}
CURRENT = SafeString(' aria-current="true"')
STATES = {"present": True, "absent": False, "unknown": None}


@require_safe
def browse(request: HttpRequest) -> HttpResponse:
    collection, collections = chosen_collection(request)
    if collection is None:
        return render(request, "archive/browse.html")
    seen, tree, given = last_change(), tree_of(collection), request.GET.dict()
    show = given.get("show")
    if show == "unlabelled":
        given["source"] = NO_LABEL
    held = tree.held if has_role(request, Role.ADMIN) else tree.held[:0]
    problem = None
    try:
        hits = Hits(collection, {} if show == "held" else given, request)
    except UserError as error:
        hits, problem = Hits(collection, {}, request), error
    kept = hits.options | ({"context": given["context"]} if given.get("context") else {})
    page = page_of(request, held if show == "held" else [] if problem else hits.ids, PAGE)
    shown = list(cards([int(pk) for pk in page.object_list], request).values())
    here = _changed(kept, page=page.number, show="held" if show == "held" else "")
    context = {
        "collection": collection,
        "collections": collections,
        "tree": tree,
        "hits": hits,
        "problem": problem,
        "match": given.get("match", ""),
        "kept": kept,
        "here": here,
        "badges": [
            (str(each), _changed(kept, **dict.fromkeys(each.options, "")))
            for each in hits.filters
            if not isinstance(each, WordsFilter)
        ],
        "facets": [_shown(facet, kept) for facet in hits.facets()],
        "held": len(held),
        "shows_held": show == "held",
        "page": page,
        "cards": shown,
        "tiles": _tiles(shown, searchable=show != "held"),
        "draft": zlib.crc32(here.encode()),
        "seen": seen,
        "label_names": _label_names(tree),
        "finding_names": [(name, "") for name in tree.findings[:MOST_SUGGESTIONS]],
        "set_names": TeachingSet.objects.filter(owner=request.user.pk).values_list("name", "name"),
    }
    status = problem.status if problem else 200
    return render(request, "archive/browse.html", context, status=status)


def _tiles(shown: list[Card], searchable: bool) -> list[tuple[Card, SafeString]]:
    """Each card, and the HTML after its picture. A template is several times slower at it."""
    start, tiles = reverse("query"), []
    for card in shown:
        pk = card.id
        html = f'<input type="checkbox" name="ticked" value="{pk}" aria-label="Tick image {pk}">'
        if searchable:
            html += (
                f'<a class="similar" href="{start}?image={pk}" '
                f'aria-label="Similar to image {pk}">Similar</a>'
            )
        tiles.append((card, SafeString(f'{html}<div class="caption">{caption(card)}</div>')))
    return tiles


def _changed(options: dict[str, Any], **changes: Any) -> str:
    return "?" + urlencode({k: v for k, v in (options | changes).items() if v != ""})


def _shown(facet: Facet, options: dict[str, Any]) -> dict[str, Any]:
    """A chosen value's link takes that filter away."""
    others = {"above": ""} if facet.option == "category" else {}
    without = _changed(options, **others, **{facet.option: ""})
    counts = facet.counts
    if facet.option != "category":
        counts = [each for at, each in enumerate(counts) if at < MOST_VALUES or each.chosen]
    # These links are written here, because a template's loop would take longer than the search.
    link = '<a class="depth-{}" href="{}"{}><span>{}</span><small>{}</small></a>'
    rows = []
    for each in counts:
        url = without if each.chosen else f"{without}&{facet.option}={quote(each.value)}"
        rows.append(
            (each.depth, url, CURRENT if each.chosen else "", each.name, f"{each.images:,}")
        )
    links = format_html_join("", link, rows)
    unfolded = facet.option in UNFOLDED or facet.option in options
    return {"option": facet.option, "label": facet.label, "links": links, "open": unfolded}


def _label_names(tree: Tree) -> list[tuple[str, str]]:
    lines = tree.lines(code_table())
    labels = [line for line in lines if is_term(line.node.category) or not line.node.children]
    return [(line.node.category.text, line.name) for line in labels[:MOST_SUGGESTIONS]]


def _returning(action: Callable[[HttpRequest], str]) -> Callable[[HttpRequest], HttpResponse]:
    """A view that goes back to the hits, and says there what the action did or why it could not."""

    @require_POST
    @wraps(action)
    def view(request: HttpRequest) -> HttpResponse:
        try:
            messages.success(request, action(request))
        except UserError as error:
            messages.error(request, str(error))
        back = request.GET.copy()
        collection = chosen_collection(request)[0]
        # The action may have taken the last image out of the category.
        if collection and not tree_of(collection).find(back.get("category", "")):
            back.pop("category", None)
            back.pop("above", None)
        return redirect(f"{reverse('archive')}?{back.urlencode()}")

    return view


@_returning
def change(request: HttpRequest) -> str:
    selection, form = Selection.posted(request), request.POST
    action, seen = form.get("action", ""), id_in(form.get("seen", ""))
    if action == "collect":
        name = form.get("name", "")
        added = _images(selection.collect(name))
        return format_html("Added {} to the teaching set {}.", added, link_to_set(request, name))
    if action == "label":
        if not (label := form.get("label", "").strip()).strip("|; "):
            raise UserError("Type the label that these images should have.")
        outcome, done = selection.decide(Subject.LABELS, [label], seen), f"the label “{label}”"
    elif action in STATES:
        verdict = Verdict(form.get("finding", ""), STATES[action])
        outcome = selection.decide(Subject.FINDINGS, [verdict], seen)
        done = f"“{verdict.name}” as {action}"
    else:
        raise UserError("Choose what to do with these images.")
    if outcome.proposals:
        return f"Proposed {done} for {_images(outcome)}. An admin will decide."
    return format_html(
        'Saved {} for {}. <button class="secondary outline" form="undo" name="changes" value="{}">'
        "Undo</button>",
        done,
        _images(outcome),
        " ".join(map(str, outcome.changes)),
    )


@requires(Role.ADMIN)
@_returning
def delete(request: HttpRequest) -> str:
    seen = id_in(request.POST.get("seen", ""))
    return f"Deleted {_images(Selection.posted(request).delete(seen))}."


@requires(Role.ADMIN)
@_returning
def undo(request: HttpRequest) -> str:
    selections.undo(request, [id_in(pk) or 0 for pk in request.POST.get("changes", "").split()])
    return "The change is undone."


def _images(outcome: SelectionOutcome) -> str:
    return f"{outcome.images:,} image{pluralize(outcome.images)}"
