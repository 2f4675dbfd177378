"""The pages of groups under Review: all of them, and one of them."""

from collections.abc import Callable
from functools import wraps

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.utils.http import urlencode

from features.errors import UserError
from retrieval.accounts.roles import Role, has_role
from retrieval.archive import history
from retrieval.archive.collections import collection_of
from retrieval.archive.models import Collection
from retrieval.core.requests import id_in, page_of
from retrieval.pipeline.searcher import Preparing
from retrieval.review import decisions, terms
from retrieval.review.groups import actions
from retrieval.review.groups.offers import UNUSUAL, Offers
from retrieval.review.views import Context, review_page

#: A page shows this many groups.
PAGE = 100
#: A group's page shows this many doubtful members, and this many of the others.
DOUBTFUL, OTHERS = 40, 120
UNDO = "groups undo"


def _ids(request: HttpRequest, name: str) -> list[int]:
    """One field may hold many ids, because a form may have only a thousand fields."""
    words = " ".join(request.POST.getlist(name)).split()
    return list(dict.fromkeys(pk for pk in map(id_in, words) if pk is not None))


def _act(request: HttpRequest) -> str:
    """Gives each ``image`` the ``name``, unless another button was pressed."""
    given, ids = request.POST, _ids(request, "image")
    seen, images = id_in(given.get("seen", "")), f"{len(ids):,} image{pluralize(len(ids))}"
    for_admins = {"undo", "hold", "release", "delete"}
    if for_admins & given.keys() and not has_role(request, Role.ADMIN):
        raise PermissionDenied
    if "undo" in given:
        actions.undo(request, _ids(request, "undo"))
        return "The change is undone."
    if "drop" in given:
        own = decisions.proposals_for(request).filter(author=request.user.pk)
        if not own.filter(pk__in=_ids(request, "drop")).delete()[0]:
            raise UserError("That proposal has been changed, withdrawn or settled since.")
        return "Your proposal is withdrawn."
    if "release" in given:
        actions.hold(request, _ids(request, "release"), False, None)
        return "The images are back."
    if "hold" in given:
        actions.hold(request, ids, True, seen)
        request.session[UNDO] = "release", ids
        return f"{images} held."
    if "delete" in given:
        actions.delete(request, ids, seen)
        return f"{images} deleted."
    name = given.get("suggested") or given.get("name", "")
    edits, proposals = actions.name(request, ids, [name], seen)
    request.session[UNDO] = ("undo", edits) if edits else ("drop", proposals)
    return f"{images} labelled." if edits else f"Your proposal for {images} waits for an admin."


def with_offers(
    view: Callable[[HttpRequest, Offers], Context],
) -> Callable[[HttpRequest, Collection], Context]:
    """Gives a view its offers. While there are none, the page shows the job or the reason."""

    @wraps(view)
    def page(request: HttpRequest, collection: Collection) -> Context:
        like = collection_of(request, name) if (name := request.GET.get("like")) else None
        context = {
            "seen": history.last_change(),
            "like": like,
            "here": urlencode(
                {"collection": collection.name} | ({"like": like.name} if like else {})
            ),
            "undo": request.session.pop(UNDO, None),
        }
        try:
            return context | view(request, Offers(request, collection, like))
        except Preparing as preparing:
            return context | {"preparing": preparing.job}
        except UserError as error:
            return context | {"problem": str(error)}

    return page


@review_page(_act)
@with_offers
def groups(request: HttpRequest, offers: Offers) -> Context:
    found = offers.groups()
    return {
        "page": page_of(request, [offer for offer in found if offer.kind != UNUSUAL], PAGE),
        "unusual": [offer for offer in found if offer.kind == UNUSUAL],
        "count": len(found),
        "waiting": sum(len(offer.members) for offer in found),
    }


@review_page(_act)
@with_offers
def group(request: HttpRequest, offers: Offers) -> Context:
    """The group of ``image`` after some ``splits``, or else the one that would teach most."""
    image, splits = (id_in(request.GET.get(name, "")) for name in ("image", "splits"))
    found = offers.around(image, splits or 0) if image else []
    offer = found[0] if found else offers.next()
    if offer is None:
        return {}
    doubtful = offer.doubtful[:DOUBTFUL]
    rest = offer.members[1 : len(offer.members) - len(doubtful)]
    others = rest[:: -(-len(rest) // OTHERS) or 1]
    return {
        "offer": offer,
        "gone": image and not found,
        "half": found[1] if len(found) > 1 else None,
        "splits": (splits or 0) if found else 0,
        "doubtful": doubtful,
        "others": others,
        "unseen": sorted(set(rest) - set(others)),
        "choices": terms.label_choices(offers.collection),
    }
