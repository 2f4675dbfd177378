"""Reading and replacing the labels of images, and undoing that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.db.models import F

from features.errors import UserError
from retrieval.accounts.models import User
from retrieval.archive.categories import categories_for, key_of
from retrieval.archive.changes import changing
from retrieval.archive.models import VOTING, Collection, Edit, EditedImage, Image, Label, Source
from retrieval.archive.signals import relabelled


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


def set_labels(
    collection: Collection,
    labels: Mapping[int, Iterable[Given]],
    by: User | None = None,
    note: str = "",
) -> Edit:
    """Replace all labels of each image, given by its id, and keep who did it."""
    with changing(collection) as touched:
        before = labels_of(labels)
        Label.objects.filter(image__in=list(labels)).delete()
        insert_labels(collection, labels)
        touched.update(labels)
        stored = labels_of(labels)
        after = {pk: stored[pk] for pk in labels}
        edit = Edit.objects.create(collection=collection, author=by, note=note)
        EditedImage.objects.bulk_create(
            EditedImage(edit=edit, image_id=pk, before=before[pk], after=after[pk]) for pk in labels
        )
        relabelled.send(Edit, labels=after)
    return edit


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


class CannotUndo(UserError):
    pass


def undo(edit: Edit, by: User) -> Edit:
    """Restores the images that nobody has relabelled since, as an edit of its own.

    Raises CannotUndo.
    """
    with changing(edit.collection):
        if not Edit.objects.filter(pk=edit.pk, undone=False).update(undone=True):
            raise CannotUndo("This change has been undone already.")
        restored = {
            image: [Given(*label) for label in entry.before]
            for image, entry in in_force(edit.images.all()).items()
        }
        if not restored:
            raise CannotUndo("Its images have been labelled again or deleted since.")
        return set_labels(edit.collection, restored, by, f"undoes change {edit.pk}")


def in_force(entries: Iterable[EditedImage]) -> dict[int, EditedImage]:
    """By image, the last of the entries that gave it the labels which it has now."""
    entries = list(entries)
    now = labels_of(entry.image_id for entry in entries)
    return {
        entry.image_id: entry
        for entry in entries
        if _voting_keys(now[entry.image_id]) == _voting_keys(Given(*label) for label in entry.after)
    }


def _voting_keys(labels: Iterable[Given]) -> set[tuple[str, str]]:
    return {(key_of(label.text), label.source) for label in labels if label.source in VOTING}
