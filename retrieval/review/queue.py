"""The unlabelled images that wait for a person to confirm their predicted labels."""

from dataclasses import dataclass

import numpy as np
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from features.codes import describe
from retrieval.archive.cards import Card, ShownLabel
from retrieval.archive.categories import code_table
from retrieval.archive.models import Collection, Image, Subject
from retrieval.archive.rows import among
from retrieval.archive.tree import LIKELY
from retrieval.core.requests import id_in
from retrieval.pipeline.roster import roster_of
from retrieval.review.models import Prediction, Proposal

#: Stands for the images without a likely category wherever a category's id is taken.
UNFAMILIAR = "unfamiliar"


@dataclass(frozen=True)
class WaitingCategory:
    """The waiting images that have one likeliest category."""

    handle: str
    name: str
    size: int


def waiting(request: HttpRequest, collection: Collection) -> QuerySet[Prediction]:
    """Without held images, and without those that this user has proposed labels for."""
    proposed = Proposal.objects.filter(author=request.user.pk, subject=Subject.LABELS).values(
        "image"
    )
    held = Image.objects.filter(held=True).values("pk")
    # As a list, the flag is compared with a value, which lets SQLite read the index in order.
    predictions = collection.predictions.filter(waiting__in=[True])
    return predictions.exclude(pk__in=proposed).exclude(pk__in=held)


def unsorted(request: HttpRequest, collection: Collection) -> int:
    """How many images have no label and no proposal by this user, whether predicted or not."""
    roster = roster_of(collection)
    own = Proposal.objects.filter(author=request.user.pk, subject=Subject.LABELS)
    proposed = own.values_list("image", flat=True)
    settled = np.append(roster.links["image"], np.fromiter(proposed, np.int64))
    return int((~among(roster.images.ids, settled)).sum())


def in_order(predictions: QuerySet[Prediction], group: str, surest: bool) -> QuerySet[Prediction]:
    """One group, or all that have a category, with the least certain first unless ``surest``."""
    if (category := id_in(group)) is not None:
        predictions = predictions.filter(best__id__exact=category)
    else:
        predictions = predictions.filter(best__isnull=group == UNFAMILIAR)
    ordered = predictions.order_by("certainty", "image")
    return ordered.reverse() if surest else ordered


def groups(predictions: QuerySet[Prediction], collection: Collection) -> list[WaitingCategory]:
    """By name, with the unfamiliar images last."""
    sizes = dict(predictions.values_list("best").annotate(size=Count("*")))
    table = code_table()
    named = [
        WaitingCategory(str(category.pk), describe(category.text, table=table), sizes[category.pk])
        for category in collection.categories.filter(pk__in=list(filter(None, sizes)))
    ]
    rest = [WaitingCategory(UNFAMILIAR, "Unfamiliar images", sizes[None])] if None in sizes else []
    return sorted(named, key=lambda group: group.name.casefold()) + rest


def suggestion(card: Card) -> list[ShownLabel]:
    """What confirming an image gives it: all likely labels, or else the likeliest."""
    return [label for label in card.labels if label.likelihood > LIKELY] or card.labels[:1]
