"""Two runs side by side."""

import numpy as np

from features.evaluation.comparison import Comparison
from retrieval.evaluation import wording
from retrieval.evaluation.entries import Entry, entries
from retrieval.evaluation.report import Report
from retrieval.evaluation.trial import Refused


def compare(first: Report, second: Report) -> Comparison:
    """Raises Refused unless they classified some of the same images at one level."""
    if first.level is not second.level:
        raise Refused(f"One run is at the level {first.level}, and the other at {second.level}.")
    comparison = Comparison.of(first.outcomes, second.outcomes)
    if not comparison.shared:
        raise Refused("The two runs have no sample in common.")
    return comparison


def paired_figures(first: Report, second: Report) -> list[tuple[wording.Figure, wording.Figure]]:
    theirs = {figure.key: figure for figure in wording.figures(second.run)}
    return [(ours, theirs[ours.key]) for ours in wording.figures(first.run) if ours.key in theirs]


def paired_entries(
    first: Report, second: Report, ids: list[int], neighbours: int
) -> list[tuple[Entry, Entry]]:
    ours, theirs = (
        entries(report, np.searchsorted(report.outcomes.samples, ids).tolist(), neighbours)
        for report in (first, second)
    )
    return list(zip(ours, theirs, strict=False))
