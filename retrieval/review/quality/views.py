"""The quality list's page."""

from typing import NamedTuple

from django.core.exceptions import PermissionDenied
from django.db.models import Count
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from features.quality.films import SuspicionKind
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.cards import Card, cards
from retrieval.archive.models import Collection, Edit, Image, Subject
from retrieval.core.requests import id_in, page_of
from retrieval.pipeline.signatures import checks_encoder
from retrieval.review import decisions
from retrieval.review.models import Suspicion
from retrieval.review.quality import checker, checks, corrections, suspicions
from retrieval.review.quality.corrections import Remedy
from retrieval.review.terms import label_choices
from retrieval.review.views import Context, review_page

PAGE = 20
UNDO = "quality undo"
DONE: dict[str, str] = {
    Remedy.RIGHT: "Noted: it will not be listed for that again.",
    Remedy.MOVE: "The film is moved to that patient.",
    Remedy.DETACH: "The film now has no patient.",
    Remedy.FLIP: "The film is flipped.",
    Remedy.SET_VIEW: "The view is corrected.",
    Remedy.RELABEL: "The film is relabelled.",
    Remedy.REMOVE: "The image is removed. It stays among the held ones.",
    Remedy.REMOVE_OTHER: "The other image is removed. It stays among the held ones.",
}


class Exhibit(NamedTuple):
    """A picture of an entry's evidence."""

    image: Image
    card: Card
    title: str
    flipped: bool = False


def _act(request: HttpRequest) -> str:
    if not has_role(request, Role.ADMIN):
        raise PermissionDenied
    given = request.POST
    if "undo" in given:
        edits = Edit.objects.filter(subject=Subject.FILING)
        decisions.undo(request, get_object_or_404(edits, pk=id_in(given["undo"]) or 0))
        return "The change is undone."
    entry, action = id_in(given.get("entry", "")) or 0, given.get("action", "")
    value, issuer = given.get("value", ""), given.get("issuer", "")
    edit = corrections.decide(request, entry, action, value, issuer)
    request.session[UNDO] = edit.pk
    return DONE[action]


@review_page(_act)
def quality(request: HttpRequest, collection: Collection) -> Context:
    rows, kind = suspicions.waiting(collection), request.GET.get("kind", "")
    counts = dict(rows.order_by().values_list("kind").annotate(Count("pk")))
    page = page_of(request, rows.filter(kind=kind) if kind in counts else rows, PAGE)
    listed = [suspicions.as_seen(each, request) for each in page]
    named = [pk for each in listed for pk in (each.image_id, each.other_id, each.against_id) if pk]
    shown, job = cards(named, request), checks.submit_due(collection)
    state = checker.state_of(collection)
    # The page reloads when a job that it shows has ended. One after a decision ends in a moment.
    brief = state and state.position is None and collection.revision - state.revision < checker.FEW
    return {
        "page": page,
        "entries": [
            {
                "suspicion": each,
                "title": suspicions.TITLES[each.kind],
                "sentence": suspicions.sentence(each.kind, each.stated, each.likely),
                "likely": suspicions.in_words(each.likely),
                "exhibits": _exhibits(each, shown),
            }
            for each in listed
            if each.image_id in shown
        ],
        "total": sum(counts.values()),
        "kinds": [(k, title, counts[k]) for k, title in suspicions.TITLES.items() if k in counts],
        "kind": kind if kind in counts else "",
        "job": None if brief and counts else job,
        "limited": checks_encoder(collection) is None,
        "choices": label_choices(collection) if SuspicionKind.WRONG_BODY_PART in counts else [],
        "undo": request.session.pop(UNDO, None),
    }


def _exhibits(suspicion: Suspicion, shown: dict[int, Card]) -> list[Exhibit]:
    """The suspected film comes first."""
    image = suspicion.image
    stated, likely = map(suspicions.in_words, (suspicion.stated, suspicion.likely))
    titles: dict[str, tuple[str, str]] = {
        SuspicionKind.WRONG_PATIENT: ("The patient it is filed under", "The patient it looks like"),
        SuspicionKind.WRONG_VIEW: (f"Another film given as {stated}", f"A film given as {likely}"),
        SuspicionKind.WRONG_BODY_PART: (f"Another of “{stated}”", f"A film of “{likely}”"),
        SuspicionKind.DUPLICATE: ("", "The other image"),
    }
    against, other = titles.get(suspicion.kind, ("", ""))
    films = (image, "This image"), (suspicion.against, against), (suspicion.other, other)
    exhibits = [Exhibit(f, shown[f.pk], title) for f, title in films if f and f.pk in shown]
    if suspicion.kind == SuspicionKind.MIRRORED:
        exhibits.append(Exhibit(image, shown[image.pk], "The same, flipped", flipped=True))
    return exhibits
