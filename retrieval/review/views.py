"""The pages under Review, and the labels on an image's page."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, OuterRef
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_safe

from features.codes import CodeTable, describe
from features.errors import UserError
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role, requires
from retrieval.archive import categories
from retrieval.archive import labels as history
from retrieval.archive.cards import cards
from retrieval.archive.categories import code_table, readable
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import VOTING, Category, Collection, Edit, EditedImage, Image
from retrieval.archive.rows import image_in
from retrieval.core.requests import id_in, page_of
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.review import decisions, queue
from retrieval.review import terms as mapping
from retrieval.review.decisions import labels_csv
from retrieval.review.predictions import job_key

PAGE = 40
#: The images that the history shows of one change.
SHOWN = 4

Context = dict[str, Any]
reads_and_writes = require_http_methods(["GET", "HEAD", "POST"])


def review_page(act: Callable[[HttpRequest], str]) -> Callable[..., Any]:
    """A page about one collection, whose template has its view's name. ``act`` takes its POSTs."""

    def decorate(view: Callable[[HttpRequest, Collection], Context]) -> Callable[..., Any]:
        @reads_and_writes
        @wraps(view)
        def page(request: HttpRequest) -> HttpResponse:
            if request.method == "POST":
                _attempt(request, act)
                return redirect(request.get_full_path())
            collection, collections = chosen_collection(request)
            context: Context = {"collection": collection, "collections": collections}
            if collection:
                proposals = decisions.proposals_for(request).filter(image_in(collection))
                context |= {"proposed": proposals.count()} | view(request, collection)
            return render(request, f"review/{view.__name__}.html", context)

        return page

    return decorate


def _attempt(request: HttpRequest, act: Callable[[HttpRequest], str]) -> None:
    try:
        messages.success(request, act(request))
    except UserError as error:
        audit.refused(request)
        messages.error(request, str(error))


def _numbers(request: HttpRequest, name: str) -> list[int]:
    return [pk for pk in map(id_in, request.POST.getlist(name)) if pk is not None]


def _admin(request: HttpRequest) -> User:
    if not has_role(request, Role.ADMIN):
        raise PermissionDenied
    return cast(User, request.user)


def _label(request: HttpRequest) -> str:
    """Each ``image`` gets its ``labels-ID``. Or ``undo`` names an edit, or ``drop`` proposals."""
    if edits := _numbers(request, "undo"):
        by = _admin(request)
        history.undo(get_object_or_404(Edit, pk=edits[0]), by)
        return "The change is undone."
    if proposals := _numbers(request, "drop"):
        count = decisions.proposals_for(request).filter(pk__in=proposals).delete()[0]
        return f"{count} proposal{pluralize(count)} dropped."
    labels = {pk: request.POST.getlist(f"labels-{pk}") for pk in _numbers(request, "image")}
    edit, made = decisions.decide(request, labels)
    request.session["undo"] = {"undo": [edit.pk]} if edit else {"drop": [p.pk for p in made]}
    images = f"{len(labels)} image{pluralize(len(labels))}"
    return f"{images} labelled." if edit else f"Your proposal for {images} waits for an admin."


def _judge(request: HttpRequest) -> str:
    if not (chosen := _numbers(request, "accept")):
        return _label(request)
    proposals = list(decisions.proposals_for(request).filter(pk__in=chosen))
    decisions.accept(proposals, _admin(request))
    return f"{len(proposals)} proposal{pluralize(len(proposals))} accepted."


def _map(request: HttpRequest) -> str:
    term = get_object_or_404(Category, pk__in=_numbers(request, "term")[:1])
    categories.map_term(term, request.POST.get("target", ""))
    if term.meaning is None:
        return f"{term} is a class of its own again."
    return f"{term} now stands for {readable(term.meaning, code_table())}."


@review_page(_label)
def unlabelled(request: HttpRequest, collection: Collection) -> Context:
    waiting, group = queue.waiting(request, collection), request.GET.get("group", "")
    ordered = queue.in_order(waiting, group, request.GET.get("order") == "surest")
    page = page_of(request, ordered.values_list("pk", flat=True), PAGE)
    shown = cards(list(page), request).values()
    return {
        "page": page,
        "entries": [(card, queue.suggestion(card)) for card in shown],
        "groups": [(g.handle, f"{g.name} ({g.size:,})") for g in queue.groups(waiting, collection)],
        "group": group,
        "choices": mapping.label_choices(collection),
        "undo": request.session.pop("undo", None),
        "job": Job.objects.filter(key=job_key(collection), state__in=UNFINISHED).first(),
    }


@review_page(_judge)
def proposals(request: HttpRequest, collection: Collection) -> Context:
    page = page_of(request, decisions.proposals_for(request).filter(image_in(collection)), PAGE)
    shown, table = cards([proposal.image_id for proposal in page], request), code_table()
    rows = [(p, shown[p.image_id], [describe(t, table=table) for t in p.labels]) for p in page]
    return {"page": page, "rows": rows}


@requires(Role.ADMIN)
@review_page(_label)
def changes(request: HttpRequest, collection: Collection) -> Context:
    page = page_of(request, collection.edits.order_by("-pk").values_list("pk", flat=True), PAGE)
    listed = Edit.objects.filter(pk__in=list(page)).select_related("author").order_by("-pk")
    # An edit may have any number of images. They are numbered in a row, so the first are at hand.
    own = EditedImage.objects.filter(edit=OuterRef("pk")).values("edit")
    start, size = own.order_by("pk").values("pk")[:1], own.annotate(size=Count("*")).values("size")
    edits, table = list(listed.annotate(start=start, size=size)), code_table()
    first = {e: range(at, at + SHOWN) if (at := vars(e)["start"]) else () for e in edits}
    found = EditedImage.objects.in_bulk([pk for ids in first.values() for pk in ids])
    rows = [
        (e, [_told(found[pk], table) for pk in ids if pk in found and found[pk].edit_id == e.pk])
        for e, ids in first.items()
    ]
    return {"page": page, "rows": rows}


@requires(Role.ADMIN)
@review_page(_map)
def vocabulary(request: HttpRequest, collection: Collection) -> Context:
    page = page_of(request, mapping.terms_of(collection), PAGE)
    return {"page": page, "choices": mapping.node_choices(collection)}


@requires(Role.ADMIN)
@require_safe
def export(request: HttpRequest, name: str) -> HttpResponseBase:
    return labels_csv(get_object_or_404(Collection, name=name))


@reads_and_writes
def image_labels(request: HttpRequest, pk: int) -> HttpResponse:
    """The part of an image's page in which its labels are changed."""
    image = get_object_or_404(Image.objects.visible_to(request), pk=pk)
    if request.method == "POST":
        _attempt(request, _judge)
        request.session.pop("undo", None)
        return redirect(image)
    entries, table = image.edits.select_related("edit__author").order_by("-pk")[:PAGE], code_table()
    context = {
        "image": image,
        "card": cards([pk], request)[pk],
        "choices": mapping.label_choices(image.collection),
        "proposals": decisions.proposals_for(request).filter(image=image),
        "changes": [_told(entry, table) for entry in entries],
    }
    return render(request, "review/_image_labels.html", context)


def _told(entry: EditedImage, table: CodeTable | None) -> Context:
    def words(labels: list[list[Any]]) -> str:
        voting = [describe(text, table=table) for text, source, _ in labels if source in VOTING]
        return "; ".join(voting) or "no label"

    return {"entry": entry, "before": words(entry.before), "after": words(entry.after)}
