"""Reading and replacing the labels of images."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.db.models import F

from retrieval.accounts.models import User
from retrieval.archive.categories import categories_for
from retrieval.archive.changes import changing, one_writer
from retrieval.archive.models import (
    VOTING,
    Collection,
    Edit,
    Image,
    Label,
    Source,
    Subject,
)
from retrieval.archive.signals import relabelled
from retrieval.core.sql import id_list, select


class Given(NamedTuple):
    """A label as plain data: ``Given(*json_list)`` restores one."""

    text: str
    source: str = Source.IMPORTED
    likelihood: float = 1.0


def labels_of(images: Iterable[int]) -> dict[int, list[Given]]:
    """Each image's labels, in one query. An unlabelled image gives an empty list."""
    found = defaultdict(list)
    for image, *label in select(
        "SELECT image_id, text, source, likelihood FROM archive_label "
        "JOIN archive_category ON archive_category.id = category_id "
        f"WHERE image_id IN {id_list(images)} ORDER BY likelihood DESC, archive_label.id"
    ):
        found[image].append(Given(*label))
    return found


def set_labels(
    collection: Collection,
    labels: Mapping[int, Iterable[Given]],
    by: User | None = None,
    note: str = "",
) -> Edit:
    """Replace all labels of each image, given by its id, and keep who did it."""
    with one_writer():
        before = labels_of(labels)
        after = replace_labels(collection, labels)
        return Edit.record(collection, Subject.LABELS, before, after, by, note)


def replace_labels(
    collection: Collection, labels: Mapping[int, Iterable[Given]]
) -> dict[int, list[Given]]:
    """For a caller that records the change itself. Returns the labels as they are stored."""
    with changing(collection) as touched:
        Label.objects.filter(image__in=list(labels)).delete()
        insert_labels(collection, labels)
        touched.update(labels)
        stored = labels_of(labels)
        after = {pk: stored[pk] for pk in labels}
        relabelled.send(Edit, labels=after)
    return after


def set_predictions(
    collection: Collection, likelihoods: Mapping[int, Mapping[str, float]]
) -> set[int]:
    """Replace the predicted labels of the images that still exist and have no others.

    Returns those images. The change log is not written, so no fit grows stale.
    """
    with changing(collection):
        images = Image.objects.filter(pk__in=list(likelihoods))
        free = set(images.exclude(labels__source__in=VOTING).values_list("pk", flat=True))
        Label.objects.filter(image__in=free).delete()
        predicted = {
            pk: [Given(text, Source.PREDICTED, value) for text, value in likelihoods[pk].items()]
            for pk in free
        }
        insert_labels(collection, predicted)
        row = Collection.objects.filter(pk=collection.pk)
        row.update(prediction_revision=F("prediction_revision") + 1)
    return free


def insert_labels(collection: Collection, labels: Mapping[int, Iterable[Given]]) -> None:
    """For images without labels, inside ``changing``."""
    pairs = [(image, label) for image, given in labels.items() for label in given]
    categories = categories_for(collection, dict.fromkeys(label.text for _, label in pairs))
    distinct = {(image, categories[label.text].pk): label for image, label in pairs}
    Label.objects.bulk_create(
        Label(
            image_id=image, category_id=category, source=given.source, likelihood=given.likelihood
        )
        for (image, category), given in distinct.items()
    )
