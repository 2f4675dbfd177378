"""Confirms or proposes labels, and exports them as a label file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse

from features.errors import UserError
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.categories import tidy
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import VOTING, Collection, Edit, Image, Source
from retrieval.core.spreadsheets import csv_response
from retrieval.review.models import Proposal

MOST_IMAGES = 1000
MOST_LABELS = 20
LONGEST_LABEL = 200
#: The export reads this many images at a time.
BLOCK = 2000


class Decision(NamedTuple):
    """An admin's edit, or another user's proposals."""

    edit: Edit | None
    proposals: list[Proposal]


@transaction.atomic
def decide(request: HttpRequest, labels: Mapping[int, Sequence[str]]) -> Decision:
    """Gives images of one collection these labels, or proposes them."""
    if not 0 < len(labels) <= MOST_IMAGES:
        raise UserError(f"Choose from 1 to {MOST_IMAGES:,} images.")
    texts = {pk: _cleaned(given) for pk, given in labels.items()}
    visible = Image.objects.visible_to(request).filter(pk__in=list(texts))
    homes = dict(visible.values_list("pk", "collection"))
    if missing := texts.keys() - homes.keys():
        raise UserError(f"There is no image {min(missing)}.")
    if len(set(homes.values())) > 1:
        raise UserError("The images must all be in one collection.")
    user = cast(User, request.user)
    if has_role(request, Role.ADMIN):
        edit = _confirm(homes.popitem()[1], texts, user)
        audit.record(request, "relabel", images=sorted(texts))
        return Decision(edit, [])
    audit.record(request, "propose labels", images=sorted(texts))
    user.proposals.filter(image__in=list(texts)).delete()
    proposals = [Proposal(image_id=pk, author=user, labels=own) for pk, own in texts.items()]
    return Decision(None, Proposal.objects.bulk_create(proposals))


def proposals_for(request: HttpRequest) -> QuerySet[Proposal]:
    """Admins see and reject all proposals. Others see and withdraw their own."""
    proposals = Proposal.objects.select_related("author", "image").order_by("pk")
    if has_role(request, Role.ADMIN):
        return proposals
    return proposals.filter(author=request.user.pk, image__in=Image.objects.visible_to(request))


@transaction.atomic
def accept(proposals: Iterable[Proposal], by: User) -> None:
    """One edit for each author and collection. Of two about one image, the later one stands."""
    grouped: dict[tuple[int, str], dict[int, list[str]]] = defaultdict(dict)
    for proposal in {proposal.image_id: proposal for proposal in proposals}.values():
        key = proposal.image.collection_id, proposal.author.username
        grouped[key][proposal.image_id] = proposal.labels
    for (collection, author), texts in grouped.items():
        _confirm(collection, texts, by, f"proposed by {author}")


def _confirm(collection: int, texts: dict[int, list[str]], by: User, note: str = "") -> Edit:
    Proposal.objects.filter(image__in=list(texts)).delete()
    labels = {pk: [Given(text, Source.CONFIRMED) for text in own] for pk, own in texts.items()}
    return set_labels(Collection.objects.get(pk=collection), labels, by, note)


def _cleaned(given: Sequence[str]) -> list[str]:
    """Splits the labels as a label file does, so that an export reads back the same."""
    parts = (tidy(part) for text in given for part in re.split(r"[|;\n]", text))
    texts = list(dict.fromkeys(filter(None, parts)))
    if len(texts) > MOST_LABELS:
        raise UserError(f"An image may have {MOST_LABELS} labels.")
    if any(len(text) > LONGEST_LABEL or not text.isprintable() for text in texts):
        raise UserError(f"A label is up to {LONGEST_LABEL} printable characters.")
    return texts


def labels_csv(collection: Collection) -> StreamingHttpResponse:
    """A row for each image. Predicted labels are left out: imported again, they would vote."""
    header = ["file", "labels", "split", "source"]
    return csv_response(f"{collection.name}-labels.csv", header, _rows(collection))


def _rows(collection: Collection) -> Iterator[list[str]]:
    images, last = collection.images.order_by("pk").values_list("pk", "path", "split"), 0
    while block := list(images.filter(pk__gt=last)[:BLOCK]):
        labels, last = labels_of(pk for pk, _, _ in block), block[-1][0]
        for pk, path, split in block:
            voting = [label for label in labels[pk] if label.source in VOTING]
            sources = dict.fromkeys(label.source for label in voting)
            # After "./", no name is taken for a formula or a comment.
            file = path if path[:1].isalnum() else f"./{path}"
            yield [file, "|".join(label.text for label in voting), split, "|".join(sources)]
