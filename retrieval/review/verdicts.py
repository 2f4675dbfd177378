"""What a person says of single findings. The image's other findings stay as they are."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from features.errors import UserError
from retrieval.archive.categories import tidy
from retrieval.archive.findings import Outline, Statement, finding_text, normalised
from retrieval.archive.models import LONGEST_FINDING, Source

MOST_FINDINGS = 200
MOST_OUTLINES = 200
MOST_POINTS = 10_000
NO_FINDINGS = {"no finding", "no findings", "normal"}


class Verdict(NamedTuple):
    """``Verdict(*json_list)`` restores one."""

    name: str
    #: None takes the statement away, so that the finding is not known.
    present: bool | None
    #: None keeps the outlines that it has.
    outlines: Sequence[Outline] | None = None


def checked(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """With their names as they are stored."""
    if not 0 < len(verdicts) <= MOST_FINDINGS:
        raise UserError(f"Name from 1 to {MOST_FINDINGS} findings of an image.")
    found: dict[str, Verdict] = {}
    for verdict in verdicts:
        name = _name(verdict)
        if name in found:
            raise UserError(f"The finding “{name}” is named twice.")
        if verdict.outlines:
            _check_outlines(verdict.present, verdict.outlines)
        found[name] = verdict._replace(name=name)
    return list(found.values())


def _name(verdict: Verdict) -> str:
    name = tidy(verdict.name)
    if not 0 < len(name) <= LONGEST_FINDING or not name.isprintable():
        raise UserError(f"A finding's name is 1 to {LONGEST_FINDING} printable characters.")
    name = finding_text(name)
    if verdict.present is not None:
        # An export parts findings by these, and must read back the same.
        if "|" in name or ";" in name:
            raise UserError("Name one finding at a time, without | or ;.")
        if name in NO_FINDINGS:
            raise UserError(f"“{name}” is not a finding. Mark what you looked for as absent.")
    return name


def _check_outlines(present: bool | None, outlines: Sequence[Outline]) -> None:
    if not present:
        raise UserError("Only a finding that is present has outlines.")
    if len(outlines) > MOST_OUTLINES:
        raise UserError(f"A finding may have {MOST_OUTLINES} outlines.")
    for outline in outlines:
        if not 3 <= len(outline) <= MOST_POINTS or any(len(point) != 2 for point in outline):
            raise UserError(f"An outline is 3 to {MOST_POINTS:,} points, each an x and a y.")
        if not all(0 <= value <= 1 for point in outline for value in point):
            raise UserError("An outline's points are fractions of the picture, from 0 to 1.")
        if any(min(axis) == max(axis) for axis in zip(*outline, strict=True)):
            raise UserError("An outline needs a width and a height.")


def applied(
    statements: Iterable[Statement],
    verdicts: Iterable[Sequence[Any]],
    source: str = Source.CONFIRMED,
) -> list[Statement]:
    """The statements after the verdicts. A predicted outline is not confirmed with its finding."""
    found = {statement.name: statement for statement in statements}
    for name, present, outlines in verdicts:
        old = found.pop(name, None)
        if outlines is None and old and old.source != Source.PREDICTED:
            outlines = old.outlines
        if present is not None:
            found[name] = Statement(name, present, source, outlines or ())
    return normalised(found.values())


def merged(earlier: Iterable[Sequence[Any]], later: Iterable[Verdict]) -> list[Verdict]:
    """One list that does what the two would do in turn."""
    found = {stored[0]: Verdict(*stored) for stored in earlier}
    for verdict in later:
        old = found.get(verdict.name)
        if old and verdict.present and verdict.outlines is None:
            verdict = verdict._replace(outlines=old.outlines if old.present else ())
        found[verdict.name] = verdict
    return list(found.values())
