"""The pages under Review, and the labels, findings and notes on an image's page."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_safe

from features.errors import UserError
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, has_role, requires
from retrieval.archive import categories, history
from retrieval.archive.cards import cards, findings_context, outlines, points, shown_version
from retrieval.archive.categories import code_table, readable
from retrieval.archive.collections import chosen_collection
from retrieval.archive.findings import Outline, Statement, box, statements_of
from retrieval.archive.models import (
    Category,
    Collection,
    Edit,
    EditedImage,
    Image,
    Source,
    Subject,
)
from retrieval.archive.rows import image_in
from retrieval.archive.tree import tree_of
from retrieval.core.requests import id_in, page_of
from retrieval.core.versions import Outdated
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.pipeline.findings import models_of, submit_findings, why_no_models
from retrieval.review import decisions, queue, summaries, unread, verdicts
from retrieval.review import terms as mapping
from retrieval.review.export import labels_csv
from retrieval.review.models import Proposal
from retrieval.review.predictions import job_key
from retrieval.review.verdicts import Verdict

PAGE = 40
#: A page of unread images is short, because the answers to each one improve the next.
UNREAD_PAGE = 20
#: For at most this many seconds, the next page waits for the models to learn from an answer.
PATIENCE = 15
#: The images that the history shows of one change.
SHOWN = 4
#: The editor of findings lists this many changes, and suggests this many names.
HISTORY = 10
MOST_NAMES = 500
#: Where that editor may stand: on the image's page, or beside a pane of the viewer.
PLACES = ("page", "first", "second")
STATES = {"present": True, "absent": False, "unknown": None}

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
        if isinstance(error, Outdated) and error.details["seen"] is not None:
            raise  # The user is asked.
        audit.refused(request)
        messages.error(request, str(error))


def _numbers(request: HttpRequest, name: str) -> list[int]:
    return [pk for pk in map(id_in, request.POST.getlist(name)) if pk is not None]


def _is_admin(request: HttpRequest) -> bool:
    return has_role(request, Role.ADMIN)


def _require_admin(request: HttpRequest) -> None:
    if not _is_admin(request):
        raise PermissionDenied


def _seen(request: HttpRequest) -> int | None:
    return id_in(request.POST.get("seen", ""))


def _judge(request: HttpRequest) -> str:
    """``undo`` names an edit, and ``accept`` or ``drop`` proposals. Blank if none is given."""
    if edits := _numbers(request, "undo"):
        _require_admin(request)
        decisions.undo(request, get_object_or_404(Edit, pk=edits[0]))
        return "The change is undone."
    if chosen := _numbers(request, "accept"):
        _require_admin(request)
        if not (count := decisions.accept(request, chosen)):
            raise UserError("That proposal has been changed, withdrawn or settled since.")
        return f"{count} proposal{pluralize(count)} accepted."
    if chosen := _numbers(request, "drop"):
        count = decisions.proposals_for(request).filter(pk__in=chosen).delete()[0]
        return f"{count} proposal{pluralize(count)} dropped."
    return ""


def _label(request: HttpRequest) -> str:
    """Each ``image`` gets its ``labels-ID``."""
    if judged := _judge(request):
        return judged
    labels = {pk: request.POST.getlist(f"labels-{pk}") for pk in _numbers(request, "image")}
    edit, made = decisions.decide(request, Subject.LABELS, labels, _seen(request))
    request.session["undo"] = {"undo": [edit.pk]} if edit else {"drop": [p.pk for p in made]}
    images = f"{len(labels)} image{pluralize(len(labels))}"
    return f"{images} labelled." if edit else f"Your proposal for {images} waits for an admin."


def _map(request: HttpRequest) -> str:
    term = get_object_or_404(Category, pk__in=_numbers(request, "term")[:1])
    target = request.POST.get("target", "")
    if "seen" not in request.POST:
        mapping.check_known(term.collection, target)
    categories.map_term(term, target)
    if term.meaning is None:
        return f"{term} is a class of its own again."
    return f"{term} now stands for {readable(term.meaning, code_table())}."


@review_page(_label)
def unlabelled(request: HttpRequest, collection: Collection) -> Context:
    seen = history.last_change()
    waiting, group = queue.waiting(request, collection), request.GET.get("group", "")
    groups = {each.handle: each for each in queue.groups(waiting, collection)}
    group = group if group in groups else ""  # Its last image may just have been labelled.
    ordered = queue.in_order(waiting, group, request.GET.get("order") == "surest")
    page = page_of(request, ordered.values_list("pk", flat=True), PAGE)
    shown = cards(list(page), request).values()
    return {
        "page": page,
        "entries": [(card, queue.suggestion(card)) for card in shown],
        "groups": [(g.handle, f"{g.name} ({g.size:,})") for g in groups.values()],
        "group": group,
        "unfamiliar": groups.get(queue.UNFAMILIAR) if shown and not group else None,
        "unsorted": 0 if shown else queue.unsorted(request, collection),
        "seen": seen,
        "choices": mapping.label_choices(collection),
        "undo": request.session.pop("undo", None),
        "job": Job.objects.filter(key=job_key(collection), state__in=UNFINISHED).first(),
    }


def _answer(request: HttpRequest) -> str:
    """``present`` and ``absent`` list the images in which the ``finding`` is so."""
    name = request.POST.get("finding", "")
    if withdrawn := _numbers(request, "withdraw"):
        decisions.withdraw_finding(request, withdrawn, name)
        return "Your proposal is withdrawn."
    collection, _ = chosen_collection(request)
    before = collection and models_of(collection)
    if not (message := _judge(request)):
        present, absent = (set(_numbers(request, state)) for state in ("present", "absent"))
        if present & absent:
            raise UserError("A finding cannot be both present and absent in one image.")
        wanted = {pk: [Verdict(name, pk in present)] for pk in present | absent}
        edit, made = decisions.decide(request, Subject.FINDINGS, wanted, _seen(request))
        undo = {"undo": [edit.pk]} if edit else {"withdraw": [each.pk for each in made]}
        request.session["unread undo"] = name, undo
        counts = f"{len(present)} present, {len(absent)} absent."
        message = f"Saved: {counts}" if edit else f"Proposed: {counts}"
    if before and _is_admin(request):
        request.session["unread wait"] = before.context, time.time() + PATIENCE
    return message


@review_page(_answer)
def findings(request: HttpRequest, collection: Collection) -> Context:
    seen, tree = history.last_change(), tree_of(collection)
    if not tree.findings:
        return {}
    wanted, category = request.GET.get("finding"), request.GET.get("category", "")
    context: Context = {
        "names": [(name, name) for name in tree.findings],
        "finding": "",
        "category": category,
        "categories": [(unread.EVERYWHERE, "All categories")]
        + [line.option for line in tree.lines(code_table())],
        "seen": seen,
    }
    try:
        name = context["finding"] = unread.named_finding(collection, wanted or tree.findings[0])
        job, models = submit_findings(collection, asked=True), models_of(collection)
        if models is None or name not in models.summaries:
            return context | {"job": job, "problem": "" if job else why_no_models(collection)}
        outdated, until = request.session.get("unread wait", ("", 0))
        if job and models.context == outdated and time.time() < until:
            return context | {"learning": True}
        ranking = unread.rank(request, collection, models, name, category)
    except UserError as error:
        return context | {"problem": str(error)}
    page = page_of(request, range(len(ranking.images)), UNREAD_PAGE)
    about, undo = request.session.pop("unread undo", ("", None))
    return context | {
        "page": page,
        "candidates": ranking.candidates(page, request),
        "summary": ranking.summary,
        "behind": job is not None,
        "undo": undo if about == name else None,
    }


@review_page(_label)
def proposals(request: HttpRequest, collection: Collection) -> Context:
    page = page_of(request, decisions.proposals_for(request).filter(image_in(collection)), PAGE)
    shown, table = cards([proposal.image_id for proposal in page], request), code_table()
    known = statements_of(shown)
    rows = [
        {
            "proposal": each,
            "card": shown[each.image_id],
            "words": summaries.proposal(each, table),
            "now": summaries.replaced(each, shown[each.image_id], known[each.image_id]),
            "drawn": outlines(summaries.outlined(each, known[each.image_id])),
        }
        for each in page
        if each.image_id in shown
    ]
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
    found = EditedImage.objects.select_related("edit").in_bulk(
        [pk for ids in first.values() for pk in ids]
    )
    rows = [
        (
            e,
            [
                summaries.change(found[pk], table)
                for pk in ids
                if pk in found and found[pk].edit_id == e.pk
            ],
        )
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
        _attempt(request, _label)
        request.session.pop("undo", None)
        return redirect(image)
    entries, table = _entries(image, [Subject.LABELS])[:PAGE], code_table()
    proposals = decisions.proposals_for(request).filter(image=image, subject=Subject.LABELS)
    context = {
        "image": image,
        "seen": history.last_change(),
        "card": cards([pk], request)[pk],
        "choices": mapping.label_choices(image.collection),
        "proposals": proposals,
        "changes": [summaries.change(entry, table) for entry in entries],
    }
    return render(request, "review/_image_labels.html", context)


@reads_and_writes
def image_findings(request: HttpRequest, pk: int) -> HttpResponse:
    """An image's findings and notes with their editor, for its page and for the viewer."""
    images, problem = Image.objects.visible_to(request).select_related("collection"), ""
    if request.method == "POST":
        image = get_object_or_404(images, pk=pk)
        try:
            if request.POST.get("box") and shown_version(request, image) != image.version:
                raise UserError("Your box was not saved, as it lies on the former picture.")
            if not _judge(request):
                _edit(request, image)
        except UserError as error:
            audit.refused(request)
            problem = str(error)
    seen, image = history.last_change(), get_object_or_404(images, pk=pk)
    context, place = findings_context(image), request.GET.get("place")
    draft, notes = _draft(request, image)
    proposals = decisions.proposals_for(request).filter(image=image).exclude(subject=Subject.LABELS)
    for proposal in proposals:
        context["drawn"] += outlines(summaries.proposed_statements(proposal))
    if (version := shown_version(request, image)) != image.version:
        context["drawn"] = []
    # Notes may have been changed to take a patient's name out, so only admins see former ones.
    subjects = [Subject.FINDINGS, Subject.NOTES] if _is_admin(request) else [Subject.FINDINGS]
    others = EditedImage.objects.filter(edit=OuterRef("edit")).exclude(image=image)
    entries = _entries(image, subjects).annotate(shared=Exists(others))[:HISTORY]
    context |= {
        "image": image,
        "seen": seen,
        "version": version,
        "place": place if place in PLACES else "page",
        "editing": request.method == "POST" or "edit" in request.GET,
        "problem": problem,
        "typed": request.POST if problem else {},
        "draft": draft,
        "notes": request.POST.get("notes", notes) if problem else notes,
        "names": tree_of(image.collection).findings[:MOST_NAMES],
        "proposals": [(proposal, summaries.proposal(proposal, None)) for proposal in proposals],
        "changes": [summaries.change(entry, None) for entry in entries],
    }
    return render(request, "review/_image_findings.html", context)


def _entries(image: Image, subjects: list[Subject]) -> QuerySet[EditedImage]:
    entries = image.edits.filter(history.about(*subjects))
    return entries.select_related("edit__author").order_by("-pk")


def _draft(request: HttpRequest, image: Image) -> tuple[list[Statement], str]:
    """The findings and notes that a user edits: the image's, after that user's own proposals."""
    own = Proposal.objects.filter(image=image, author=request.user.pk)
    proposed = {} if _is_admin(request) else dict(own.values_list("subject", "value"))
    statements = statements_of([image.pk])[image.pk]
    draft = verdicts.applied(statements, proposed.get(Subject.FINDINGS, ()), summaries.PROPOSED)
    return draft, proposed.get(Subject.NOTES, image.notes)


def _edit(request: HttpRequest, image: Image) -> None:
    """Takes ``notes``, or a finding's ``name`` with a ``box``, a ``state`` or ``remove``."""
    given = request.POST
    if "notes" in given:
        decisions.decide(request, Subject.NOTES, {image.pk: given["notes"]}, _seen(request))
        return
    [verdict] = verdicts.checked([Verdict(given.get("name", ""), None)])
    stated = (each for each in _draft(request, image)[0] if each.source != Source.PREDICTED)
    drawn = next((each.outlines for each in stated if each.name == verdict.name), ())
    if given.get("box"):
        verdict = verdict._replace(present=True, outlines=[*drawn, _box(given["box"])])
    elif "remove" in given:
        kept = [outline for outline in drawn if points(outline) != given["remove"]]
        if len(kept) == len(drawn):
            raise UserError("That outline has been removed already.")
        verdict = verdict._replace(present=True, outlines=kept)
    elif given.get("state") in STATES:
        verdict = verdict._replace(present=STATES[str(given["state"])])
    else:
        raise UserError("Say whether the finding is present, absent or not known.")
    decisions.decide(request, Subject.FINDINGS, {image.pk: [verdict]}, _seen(request))


def _box(text: Any) -> Outline:
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError:
        raise UserError("A box is four numbers: left, top, right and bottom.") from None
    return box(left, top, right, bottom)
