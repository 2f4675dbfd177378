"""Reading and replacing the labels of images."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from retrieval.archive.categories import categories_for
from retrieval.archive.changes import changing
from retrieval.archive.models import Collection, Label, Source


class Given(NamedTuple):
    """A label as plain data: ``Given(*json_list)`` restores one."""

    text: str
    source: str = Source.IMPORTED
    likelihood: float = 1.0


def labels_of(images: Iterable[int]) -> dict[int, list[Given]]:
    """Each image's labels, in one query. An unlabelled image gives an empty list."""
    found = defaultdict(list)
    rows = Label.objects.filter(image__in=list(images)).order_by("-likelihood", "pk")
    for image, *label in rows.values_list("image", "category__text", "source", "likelihood"):
        found[image].append(Given(*label))  # type: ignore[arg-type]
    return found


def set_labels(collection: Collection, labels: Mapping[int, Iterable[Given]]) -> None:
    """Replace all labels of each image, given by its id."""
    with changing(collection) as touched:
        Label.objects.filter(image__in=list(labels)).delete()
        insert_labels(collection, labels)
        touched.update(labels)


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
