"""Takes back a change of labels."""

from collections.abc import Iterable

from retrieval.accounts.models import User
from retrieval.archive.categories import key_of
from retrieval.archive.changes import changing
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import VOTING, Edit, EditedImage


class CannotUndo(ValueError):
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
        if _essence(now[entry.image_id]) == _essence(Given(*label) for label in entry.after)
    }


def _essence(labels: Iterable[Given]) -> set[tuple[str, str]]:
    return {(key_of(label.text), label.source) for label in labels if label.source in VOTING}
