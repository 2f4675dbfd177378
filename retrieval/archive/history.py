"""The history of labels, findings and notes: what has changed since a page was read, and undo."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.db.models import Max, Q

from features.errors import UserError
from retrieval.accounts.models import User
from retrieval.archive.categories import key_of
from retrieval.archive.changes import changing
from retrieval.archive.findings import Statement, normalised, set_findings, set_notes, statements_of
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import VOTING, Edit, EditedImage, Image, Subject

#: What an image had and has of one finding. None means that it is not known.
Difference = tuple[Statement | None, Statement | None]


def last_change() -> int:
    """Read this before the images that a user may go on to change."""
    return Edit.objects.aggregate(last=Max("pk", default=0))["last"]


def about(*subjects: Subject) -> Q:
    """Selects the entries that changed any of these. A change of filing may change labels."""
    own = Q(edit__subject__in=subjects)
    if Subject.LABELS in subjects:
        return own | Q(edit__subject=Subject.FILING, after__has_key="labels")
    return own


def changes_after(change: int, subject: Subject, images: Iterable[int]) -> list[EditedImage]:
    entries = EditedImage.objects.filter(image__in=list(images), edit__gt=change)
    return list(entries.filter(about(subject)).select_related("edit").order_by("pk"))


def differences(entry: EditedImage) -> dict[str, Difference]:
    """By name, the findings that an edit changed on one image."""
    before, after = (_by_name(normalised(side)) for side in (entry.before, entry.after))
    pairs = {name: (before.get(name), after.get(name)) for name in sorted(before | after)}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}


def _by_name(statements: Iterable[Statement]) -> dict[str, Statement]:
    return {statement.name: statement for statement in statements}


def undo(edit: Edit, by: User) -> Edit:
    """Restores what nobody has changed again since, as an edit of its own."""
    former, store = UNDOING[edit.subject]
    with changing(edit.collection):
        if not Edit.objects.filter(pk=edit.pk, undone=False).update(undone=True):
            raise UserError("This change has been undone already.")
        restored = former(list(edit.images.filter(image__deleted=False)))
        if not restored:
            raise UserError("Its images have been changed again or deleted since.")
        return store(edit.collection, restored, by, f"undoes change {edit.pk}")


def _former_labels(entries: list[EditedImage]) -> Mapping[int, Any]:
    return {
        image: [Given(*label) for label in entry.before]
        for image, entry in in_force(entries).items()
    }


def _former_findings(entries: list[EditedImage]) -> Mapping[int, Any]:
    """Each finding goes back by itself, so a later change of another one stands."""
    current, restored = statements_of(entry.image_id for entry in entries), {}
    for entry in entries:
        now = _by_name(current[entry.image_id])
        back = {
            name: old for name, (old, new) in differences(entry).items() if now.get(name) == new
        }
        if back:
            restored[entry.image_id] = [each for each in (now | back).values() if each]
    return restored


def _former_notes(entries: list[EditedImage]) -> Mapping[int, Any]:
    images = Image.objects.filter(pk__in=[entry.image_id for entry in entries])
    now = dict(images.values_list("pk", "notes"))
    return {entry.image_id: entry.before for entry in entries if now[entry.image_id] == entry.after}


#: By subject, what finds the values to restore, and what stores them. Review adds the filing.
UNDOING: dict[str, tuple[Callable[..., Mapping[int, Any]], Callable[..., Edit]]] = {
    Subject.LABELS: (_former_labels, set_labels),
    Subject.FINDINGS: (_former_findings, set_findings),
    Subject.NOTES: (_former_notes, set_notes),
}


def in_force(entries: Iterable[EditedImage]) -> dict[int, EditedImage]:
    """By image, the last of these changes of labels that gave it the labels which it has now."""
    entries = list(entries)
    now = labels_of(entry.image_id for entry in entries)
    return {
        entry.image_id: entry
        for entry in entries
        if _essence(now[entry.image_id]) == _essence(Given(*label) for label in entry.after)
    }


def _essence(labels: Iterable[Given]) -> set[tuple[str, str]]:
    return {(key_of(label.text), label.source) for label in labels if label.source in VOTING}
