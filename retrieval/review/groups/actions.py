"""What a user does with a group: name it, or as an admin hold or delete it."""

from collections.abc import Sequence
from itertools import product

from django.db.models import QuerySet
from django.http import HttpRequest

from features.errors import UserError
from retrieval.accounts import audit
from retrieval.archive import history
from retrieval.archive.changes import one_writer
from retrieval.archive.deletion import mark_erased
from retrieval.archive.identity import with_copies
from retrieval.archive.images import purge_deleted, set_held
from retrieval.archive.models import Edit, Image, Subject
from retrieval.archive.upgrade import identify_studies
from retrieval.core.batching import chunks
from retrieval.core.versions import Outdated
from retrieval.pipeline.searcher import EmptyCollection, Preparing
from retrieval.review import decisions
from retrieval.review.groups.offers import Offers
from retrieval.review.quality.suspicions import keep_a_copy

MOST_MEMBERS = 20_000


def name(
    request: HttpRequest, ids: Sequence[int], labels: Sequence[str], seen: int | None
) -> tuple[list[int], list[int]]:
    """Labels all of the images or none. Returns the ids of the edits, and of the proposals."""
    if not any(text.strip("|; \t\r\n") for text in labels):
        raise UserError("Give the group a name.")
    edits, proposals = [], []
    with one_writer():
        _chosen(request, ids)
        for some in chunks(sorted(set(ids)), decisions.MOST_IMAGES):
            decision = decisions.decide(request, Subject.LABELS, dict.fromkeys(some, labels), seen)
            edits += [decision.edit.pk] if decision.edit else []
            proposals += [proposal.pk for proposal in decision.proposals]
    return edits, proposals


def undo(request: HttpRequest, edits: Sequence[int]) -> None:
    with one_writer():
        found = Edit.objects.filter(pk__in=edits).order_by("-pk")
        if not found:
            raise UserError("There is no such change.")
        for edit in found:
            decisions.undo(request, edit)


def hold(request: HttpRequest, ids: Sequence[int], held: bool, seen: int | None) -> None:
    sets = _duplicates(_chosen(request, ids)) if held else []
    with one_writer():
        images = _unchanged(request, ids, seen)
        if held:
            keep_a_copy(ids, sets)
        for image in images.select_related("collection"):
            set_held(image, held)
        audit.record(request, "hold" if held else "release", images=sorted(ids))


def delete(request: HttpRequest, ids: Sequence[int], seen: int | None) -> None:
    """Refuses if that would take an image along that was not chosen, such as a copy's original."""
    images = _chosen(request, ids)
    identify_studies(images)
    sets = _duplicates(images)
    with one_writer():
        check_untouched(ids, seen)
        if others := {image.pk for image in with_copies(images.all())} - set(ids):
            raise UserError(
                f"Image {min(others)} would be deleted too, because its header says that it is the "
                "same as one of these. Nothing was deleted. Hold them instead."
            )
        keep_a_copy(ids, sets)
        erased = mark_erased(images, request)
    purge_deleted(erased)


def _duplicates(images: QuerySet[Image]) -> list[list[int]]:
    """The sets that are on offer in their collection. The quality list may not have them yet."""
    try:
        offers = Offers(None, images[0].collection)
    except (Preparing, EmptyCollection):
        return []
    return [offer.members for offer in offers.duplicates()[0]]


def _chosen(request: HttpRequest, ids: Sequence[int]) -> QuerySet[Image]:
    if not 0 < len(ids) <= MOST_MEMBERS:
        raise UserError(f"Choose from 1 to {MOST_MEMBERS:,} images.")
    images = Image.objects.visible_to(request).filter(pk__in=ids)
    homes = dict(images.values_list("pk", "collection"))
    if missing := set(ids) - homes.keys():
        raise UserError(f"There is no image {min(missing)}.")
    if len(set(homes.values())) > 1:
        raise UserError("The images must all be in one collection.")
    return images


def _unchanged(request: HttpRequest, ids: Sequence[int], seen: int | None) -> QuerySet[Image]:
    images = _chosen(request, ids)
    check_untouched(ids, seen)
    return images


def check_untouched(ids: Sequence[int], seen: int | None) -> None:
    """An image that somebody has worked on meanwhile may be no junk. Raises Outdated."""
    if seen is None:
        return
    for subject, some in product(Subject, chunks(ids, MOST_MEMBERS)):
        if entries := history.changes_after(seen, subject, some):
            raise Outdated(
                f"The {subject} of image {entries[0].image_id} have been changed since you saw "
                "it, so nothing was done. Look at it as it is now, and try again."
            )
