"""Confirms or proposes labels, findings and notes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from django.db.models import QuerySet
from django.http import HttpRequest

from features.errors import UserError
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role
from retrieval.archive import history
from retrieval.archive.categories import code_table, named, tidy
from retrieval.archive.changes import one_writer
from retrieval.archive.findings import set_findings, set_notes, statements_of
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection, Edit, Image, Source, Subject
from retrieval.core.versions import Outdated
from retrieval.review import summaries, verdicts
from retrieval.review.models import Proposal
from retrieval.review.quality.filing import former_filing, set_filing

MOST_IMAGES = 1000
MOST_LABELS = 20
LONGEST_LABEL = 200
LONGEST_NOTES = 100_000
#: What the audit log calls an admin's decision.
_ACTIONS: dict[str, str] = {
    Subject.LABELS: "relabel",
    Subject.FINDINGS: "edit findings",
    Subject.NOTES: "edit notes",
    Subject.FILING: "correct filing",
}
history.UNDOING[Subject.FILING] = former_filing, set_filing


class Decision(NamedTuple):
    """An admin's edit, or another user's proposals."""

    edit: Edit | None
    proposals: list[Proposal]


def decide(
    request: HttpRequest, subject: Subject, wanted: Mapping[int, Any], seen: int | None = None
) -> Decision:
    """Changes images of one collection, or proposes that.

    ``wanted`` has a ``Proposal.value`` for each image's id. ``seen`` is ``history.last_change`` at
    the time when the user was shown the images.
    """
    if not 0 < len(wanted) <= MOST_IMAGES:
        raise UserError(f"Choose from 1 to {MOST_IMAGES:,} images.")
    values = {pk: _CHECKS[subject](value) for pk, value in wanted.items()}
    with one_writer():
        visible = Image.objects.visible_to(request).filter(pk__in=list(values))
        homes = dict(visible.values_list("pk", "collection"))
        if missing := values.keys() - homes.keys():
            raise UserError(f"There is no image {min(missing)}.")
        if len(set(homes.values())) > 1:
            raise UserError("The images must all be in one collection.")
        home = Collection.objects.get(pk=min(homes.values()))
        if subject == Subject.LABELS:
            meant = named(home, {text for own in values.values() for text in own})
            values = {pk: list(dict.fromkeys(map(meant.get, own))) for pk, own in values.items()}
        if seen is not None:
            _check_seen(subject, values, seen)
        user = cast(User, request.user)
        if not has_role(request, Role.ADMIN):
            audit.record(request, f"propose {subject}", images=sorted(values))
            return Decision(None, _propose(subject, values, user))
        edit = _confirm(home, subject, values, user)
        audit.record(request, _ACTIONS[subject], images=sorted(values))
        return Decision(edit, [])


def _check_seen(subject: Subject, values: Mapping[int, Any], seen: int) -> None:
    """Labels may be overwritten after a question. The other editors show the new state."""
    entries = history.changes_after(seen, subject, values)
    if subject == Subject.FINDINGS:
        _check_not_flipped(values, seen)
        entries = [
            entry
            for entry in entries
            if any(verdict.name in history.differences(entry) for verdict in values[entry.image_id])
        ]
    if not entries:
        return
    message = (
        f"The {subject} of image {entries[0].image_id} have been changed since you saw them, so "
        "nothing was saved."
    )
    if subject != Subject.LABELS:
        raise Outdated(f"{message} Look at them as they are now, and try again.")
    table, newest = code_table(), {entry.image_id: entry for entry in entries}
    changes = [summaries.conflict(entry, values[pk], table) for pk, entry in newest.items()]
    raise Outdated(message, changes, max(entry.edit_id for entry in entries))


def _check_not_flipped(values: Mapping[int, list[verdicts.Verdict]], seen: int) -> None:
    drawn_on = [pk for pk, own in values.items() if any(verdict.outlines for verdict in own)]
    for entry in history.changes_after(seen, Subject.FILING, drawn_on):
        if "mirrored" in entry.after:
            raise Outdated(
                f"Image {entry.image_id} has been flipped since you saw it, so nothing was saved. "
                "Look at it as it is now, and draw again."
            )


def _propose(subject: Subject, values: dict[int, Any], user: User) -> list[Proposal]:
    """A changed proposal gets a new id, so that no admin accepts what they have not seen."""
    earlier = user.proposals.filter(subject=subject, image__in=list(values))
    if subject == Subject.FINDINGS:
        values = values | {
            each.image_id: verdicts.merged(each.value, values[each.image_id]) for each in earlier
        }
    earlier.delete()
    return Proposal.objects.bulk_create(
        Proposal(image_id=pk, author=user, subject=subject, value=value)
        for pk, value in values.items()
    )


def proposals_for(request: HttpRequest) -> QuerySet[Proposal]:
    """Admins see and reject all proposals. Others see and withdraw their own."""
    proposals = Proposal.objects.select_related("author", "image").order_by("pk")
    if has_role(request, Role.ADMIN):
        return proposals
    return proposals.filter(author=request.user.pk, image__in=Image.objects.visible_to(request))


def accept(request: HttpRequest, ids: Iterable[int]) -> int:
    """Makes one edit for each author, collection and subject. Returns how many still waited.

    Of two about one image's labels, notes or finding, the later one stands.
    """
    with one_writer():
        proposals = list(proposals_for(request).filter(pk__in=list(ids), image__deleted=False))
        grouped: dict[tuple[int, str, str], dict[int, Any]] = defaultdict(dict)
        settled: dict[tuple[int, str], set[str]] = defaultdict(set)
        for proposal in reversed(proposals):
            names = settled[proposal.image_id, proposal.subject]
            if (value := _unsettled(proposal, names)) is not None:
                key = proposal.image.collection_id, proposal.subject, proposal.author.username
                grouped[key][proposal.image_id] = value
                names |= _settles(proposal.subject, value)
        for (collection, subject, author), values in reversed(grouped.items()):
            home = Collection.objects.get(pk=collection)
            _confirm(home, subject, values, cast(User, request.user), f"proposed by {author}")
            audit.record(request, _ACTIONS[subject], images=sorted(values))
    return len(proposals)


def withdraw_finding(request: HttpRequest, ids: Iterable[int], name: str) -> None:
    """Takes one finding out of the user's own proposals. What they say of others stays."""
    with one_writer():
        own = Proposal.objects.filter(
            author=request.user.pk, subject=Subject.FINDINGS, pk__in=list(ids)
        )
        if not own:
            raise UserError("That proposal has been changed, withdrawn or settled since.")
        _trim({proposal: {name} for proposal in own})


def undo(request: HttpRequest, edit: Edit) -> Edit:
    with one_writer():
        undoing = history.undo(edit, cast(User, request.user))
        audit.record(request, _ACTIONS[edit.subject], undo=edit.pk)
    return undoing


def _confirm(
    home: Collection, subject: str, values: dict[int, Any], by: User, note: str = ""
) -> Edit:
    """Also takes from the images' proposals what it settles."""
    waiting = Proposal.objects.filter(subject=subject, image__in=list(values))
    _trim({proposal: _settles(subject, values[proposal.image_id]) for proposal in waiting})
    if subject == Subject.NOTES:
        return set_notes(home, values, by, note)
    if subject == Subject.FINDINGS:
        now = statements_of(values)
        findings = {pk: verdicts.applied(now[pk], own) for pk, own in values.items()}
        return set_findings(home, findings, by, note)
    labels = {pk: [Given(text, Source.CONFIRMED) for text in own] for pk, own in values.items()}
    return set_labels(home, labels, by, note)


def _trim(settled: Mapping[Proposal, set[str]]) -> None:
    """Takes what is settled out of each proposal, and deletes those of which nothing is left."""
    emptied = []
    for proposal, names in settled.items():
        left = _unsettled(proposal, names)
        if left is None:
            emptied.append(proposal.pk)
        elif left != proposal.value:
            Proposal.objects.filter(pk=proposal.pk).update(value=left)
    Proposal.objects.filter(pk__in=emptied).delete()


def _settles(subject: str, value: Any) -> set[str]:
    """Findings are decided one by one, by name. Labels and notes are decided as a whole."""
    return {name for name, *_ in value} if subject == Subject.FINDINGS else {subject}


def _unsettled(proposal: Proposal, settled: set[str]) -> Any:
    """What is left of its value, or None."""
    if proposal.subject == Subject.FINDINGS:
        return [verdict for verdict in proposal.value if verdict[0] not in settled] or None
    return None if settled else proposal.value


def checked_labels(given: Sequence[str]) -> list[str]:
    """Splits the labels as a label file does, so that an export reads back the same."""
    parts = (tidy(part) for text in given for part in re.split(r"[|;\n]", text))
    texts = list(dict.fromkeys(filter(None, parts)))
    if len(texts) > MOST_LABELS:
        raise UserError(f"An image may have {MOST_LABELS} labels.")
    if any(len(text) > LONGEST_LABEL or not text.isprintable() for text in texts):
        raise UserError(f"A label is up to {LONGEST_LABEL} printable characters.")
    return texts


def _checked_notes(text: str) -> str:
    if len(text) > LONGEST_NOTES or "\0" in text:
        raise UserError(f"Notes are text of up to {LONGEST_NOTES:,} characters.")
    return text.replace("\r\n", "\n").strip()


_CHECKS: dict[Subject, Callable[[Any], Any]] = {
    Subject.LABELS: checked_labels,
    Subject.FINDINGS: verdicts.checked,
    Subject.NOTES: _checked_notes,
}
