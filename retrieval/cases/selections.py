"""What a user may do to ticked images or to all hits, on the page and in the API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.http import HttpRequest
from rest_framework.exceptions import ValidationError

from features.errors import UserError
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.collections import collection_of
from retrieval.archive.deletion import erase_images
from retrieval.archive.models import Collection, Edit, Image, Subject
from retrieval.cases.hits import Hits
from retrieval.core.batching import chunks, write_batches
from retrieval.core.requests import id_in
from retrieval.core.versions import Outdated
from retrieval.review import decisions
from retrieval.review.decisions import MOST_IMAGES, decide
from retrieval.review.groups.actions import check_untouched
from retrieval.search.serializers import reasons
from retrieval.search.sets import MOST_IMAGES as LARGEST_SET
from retrieval.search.sets import TeachingSetSerializer, sets_for

#: A deletion hides this many images in one transaction.
DELETED_AT_ONCE = 10_000


@dataclass
class SelectionOutcome:
    images: int
    #: The ids of an admin's edits, which can be undone.
    changes: list[int] = field(default_factory=list)
    #: How many proposals another user has made.
    proposals: int = 0


@dataclass(frozen=True)
class Selection:
    """Images of one collection that the user may see. The methods raise UserError."""

    request: HttpRequest
    collection: Collection
    ids: list[int]

    def __post_init__(self) -> None:
        if not self.ids:
            raise UserError("Tick at least one image.")

    @classmethod
    def ticked(
        cls, request: HttpRequest, collection: Collection, ids: Sequence[int]
    ) -> "Selection":
        if len(ids) > MOST_IMAGES:
            raise UserError(f"Choose up to {MOST_IMAGES:,} images, or all hits.")
        visible = Image.objects.visible_to(request).filter(pk__in=ids, collection=collection)
        if missing := set(ids) - set(visible.values_list("pk", flat=True)):
            raise UserError(f"There is no image {min(missing)} in {collection.name}.")
        return cls(request, collection, sorted(set(ids)))

    @classmethod
    def whole(cls, request: HttpRequest, hits: Hits, fingerprint: str) -> "Selection":
        if hits.fingerprint != fingerprint:
            raise Outdated(
                "The hits have changed since you saw them, so nothing was done. "
                "Look at them as they are now, and try again."
            )
        return cls(request, hits.collection, hits.ids.tolist())

    @classmethod
    def posted(cls, request: HttpRequest) -> "Selection":
        """From the archive page's form. The address has the words and the filters."""
        collection = collection_of(request)
        if fingerprint := request.POST.get("all"):
            return cls.whole(request, Hits(collection, request.GET, request), fingerprint)
        ticked = [id_in(text) or 0 for text in request.POST.getlist("ticked")]
        return cls.ticked(request, collection, ticked)

    def decide(self, subject: Subject, value: Any, seen: int | None) -> SelectionOutcome:
        """Gives each image the same labels, or the same verdicts, or proposes that."""
        if len(self.ids) > MOST_IMAGES and not has_role(self.request, Role.ADMIN):
            raise UserError(f"You can propose changes to {MOST_IMAGES:,} images at a time.")
        outcome = SelectionOutcome(0)
        for some in write_batches(self.ids, MOST_IMAGES):
            try:
                edit, proposals = decide(self.request, subject, dict.fromkeys(some, value), seen)
            except UserError:
                # Somebody has changed or deleted an image of a later batch.
                if outcome.changes:
                    undo(self.request, outcome.changes)
                raise
            outcome.images += len(some)
            outcome.proposals += len(proposals)
            outcome.changes += [edit.pk] if edit else []
        return outcome

    def collect(self, name: str) -> SelectionOutcome:
        """Adds them to the user's teaching set of that name, which may be new."""
        own = sets_for(self.request).filter(owner=self.request.user.pk)
        known = own.filter(name=name.strip().replace("\0", "")).first()
        ids = sorted({*(known.shown if known else ()), *self.ids})
        if len(ids) > LARGEST_SET:
            raise UserError(f"A teaching set holds up to {LARGEST_SET:,} images.")
        data = {"name": name, "images": ids}
        form = TeachingSetSerializer(known, data, context={"request": self.request})
        if not form.is_valid():
            raise UserError(reasons(ValidationError(form.errors)))
        form.save()
        return SelectionOutcome(len(self.ids))

    def delete(self, seen: int | None) -> SelectionOutcome:
        """For admins. Their copies in the collection go too, and are counted."""
        check_untouched(self.ids, seen)
        batches = (Image.objects.filter(pk__in=ids) for ids in chunks(self.ids, DELETED_AT_ONCE))
        return SelectionOutcome(sum(len(erase_images(images, self.request)) for images in batches))


def undo(request: HttpRequest, changes: Sequence[int]) -> None:
    """For admins. Takes back what is left of one action's edits."""
    refusals, edits = [], Edit.objects.filter(pk__in=changes).order_by("-pk")
    for (edit,) in write_batches(edits, 1):
        try:
            decisions.undo(request, edit)
        except UserError as error:
            refusals.append(error)
    if len(refusals) == len(edits):
        raise refusals[0] if refusals else UserError("There is no such change.")
