"""Changes and proposals in words."""

from collections.abc import Iterable
from typing import Any

from django.template.defaultfilters import pluralize
from django.utils.text import Truncator

from features.codes import CodeTable, describe
from retrieval.archive.cards import Card
from retrieval.archive.findings import Statement
from retrieval.archive.history import differences
from retrieval.archive.models import VOTING, EditedImage, Subject
from retrieval.review.models import Proposal
from retrieval.review.verdicts import Verdict, applied

#: The source with which a proposed finding is shown. It is never stored.
PROPOSED = "proposed"
#: A list of changes shows this many characters of each side.
LONGEST = 200
STATES = {True: "present", False: "absent", None: "not known"}


def change(entry: EditedImage, table: CodeTable | None) -> dict[str, Any]:
    """The entry with its ``before`` and ``after``."""
    sides = entry.before, entry.after
    if entry.edit.subject == Subject.LABELS:
        texts = ([text for text, source, _ in side if source in VOTING] for side in sides)
        return _sides(entry, (_labels(side, table) for side in texts))
    if entry.edit.subject == Subject.NOTES:
        return _sides(entry, map(_notes, sides))
    if entry.edit.subject == Subject.FILING:
        return _sides(entry, (_filing(*pair, table) for pair in (sides, sides[::-1])))
    changed = differences(entry).items()
    words = ("; ".join(_stated(name, pair[side]) for name, pair in changed) for side in (0, 1))
    return _sides(entry, (side or "the same findings" for side in words))


def conflict(entry: EditedImage, wanted: Iterable[str], table: CodeTable | None) -> str:
    """A change of labels that someone else's wish would overwrite."""
    now = change(entry, table)["after"]
    return f"Image {entry.image_id} is now “{now}”, and would become “{_labels(wanted, table)}”."


def _sides(entry: EditedImage, sides: Iterable[str]) -> dict[str, Any]:
    before, after = (Truncator(side).chars(LONGEST) for side in sides)
    return {"entry": entry, "before": before, "after": after}


def proposal(proposal: Proposal, table: CodeTable | None) -> str:
    """All of it, as an admin must see what they accept."""
    if proposal.subject == Subject.LABELS:
        return _labels(proposal.value, table)
    if proposal.subject == Subject.NOTES:
        return _notes(proposal.value)
    return "; ".join(_verdict(Verdict(*verdict)) for verdict in proposal.value)


def replaced(proposal: Proposal, card: Card, statements: Iterable[Statement]) -> str:
    """What the image has now in place of what is proposed."""
    if proposal.subject == Subject.LABELS:
        return "; ".join(label.name for label in card.voting) or "no label"
    if proposal.subject == Subject.NOTES:
        return Truncator(_notes(proposal.image.notes)).chars(LONGEST)
    known = {statement.name: statement for statement in statements}
    return "; ".join(_stated(name, known.get(name)) for name, *_ in proposal.value)


def proposed_statements(proposal: Proposal) -> list[Statement]:
    return applied((), proposal.value, PROPOSED) if proposal.subject == Subject.FINDINGS else []


def outlined(proposal: Proposal, statements: Iterable[Statement]) -> list[Statement]:
    """The findings that it names, as they are and as they would be."""
    named = {name for name, *_ in proposal.value} if proposal.subject == Subject.FINDINGS else ()
    return [each for each in statements if each.name in named] + proposed_statements(proposal)


def _labels(texts: Iterable[str], table: CodeTable | None) -> str:
    return "; ".join(describe(text, table=table) for text in texts) or "no label"


def _filing(side: dict[str, Any], opposite: dict[str, Any], table: CodeTable | None) -> str:
    """One side of a change. A patient is told from another by the start of their keyed hash."""
    words = []
    if "patient" in side:
        words.append(f"patient {key[:6]}" if (key := side["patient"][0]) else "no patient")
    for key, value in side.get("facts", {}).items():
        if value != opposite["facts"][key]:
            words.append(f"{key.replace('_', ' ')} {value or 'not known'}")
    if "labels" in side:
        words.append(_labels((text for text, *_ in side["labels"]), table))
    if "mirrored" in side:
        words.append("flipped" if side["mirrored"] else "as in its file")
    if "held" in side:
        words.append("removed" if side["held"] else "in the collection")
    for kind in sorted({*side.get("vouched", ()), *opposite.get("vouched", ())}):
        own, others = (len(each["vouched"].get(kind, ())) for each in (side, opposite))
        if own != others:
            words.append(
                "this is right" if own > others else f"suspected: {kind.replace('-', ' ')}"
            )
    return "; ".join(words) or "the same"


def _notes(text: str) -> str:
    return f"the notes “{text}”" if text else "no notes"


def _stated(name: str, statement: Statement | None) -> str:
    if statement is None:
        return _verdict(Verdict(name, None))
    verdict = Verdict(name, statement.present, statement.outlines or None)
    return f"{_verdict(verdict)} ({statement.source})"


def _verdict(verdict: Verdict) -> str:
    words = f"{verdict.name} {STATES[verdict.present]}"
    if not verdict.present or verdict.outlines is None:
        return words
    return f"{words} with {len(verdict.outlines) or 'no'} outline{pluralize(len(verdict.outlines))}"
