"""A run's figures and caveats in words, for the terminal and the pages alike."""

from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize

from retrieval.evaluation.models import Run


class Figure(NamedTuple):
    key: str
    title: str
    value: str
    detail: str

    @property
    def only(self) -> str:
        """The filter for the samples behind it."""
        return _SAMPLES_BEHIND.get(self.key, "")


def percent(rate: float) -> str:
    return f"{100 * rate:.1f} %"


_FIGURES: list[tuple[str, str, Any, str]] = [
    ("error_rate", "Error", percent, "95 % interval {low:.1f} to {high:.1f}"),
    ("nearest_neighbour_error_rate", "Nearest-neighbour error", percent, "one neighbour decides"),
    ("top3_error_rate", "Top-3 error", percent, "not among three guesses"),
    ("mean_rank", "Mean rank", "{:.2f}".format, "of the true class"),
    ("precision_at_10", "Precision at 10", percent, "neighbours of the same class"),
    ("mean_average_precision", "Mean average precision", percent, "over the whole ranking"),
    ("calibration_error", "Calibration error", percent, "posterior against accuracy"),
    ("irma_score", "ImageCLEF score", "{:.1f}".format, "{plain:.1f} with no wildcards"),
    ("unfamiliar_rate", "Unfamiliar", percent, "marked as not to be trusted"),
]
_SAMPLES_BEHIND = {
    "error_rate": "wrong",
    "nearest_neighbour_error_rate": "nearest",
    "top3_error_rate": "top3",
    "mean_rank": "wrong",
    "irma_score": "wrong",
    "unfamiliar_rate": "unfamiliar",
}


def figures(run: Run) -> list[Figure]:
    """The figures that the run has."""
    known = run.figures
    low, high = (100 * end for end in known["error_interval"])
    details = {"low": low, "high": high, "plain": known["plain_irma_score"]}
    return [
        Figure(key, title, show(known[key]), detail.format(**details))
        for key, title, show, detail in _FIGURES
        if known[key] is not None and (known[key] or key != "unfamiliar_rate")
    ]


def setting(run: Run) -> str:
    counts, options = run.figures, run.options
    left_out = "patient and copies" if options["leave_out"] == "patient" else "copies"
    return (
        f"{_count(counts['samples'], 'sample')} of {run.samples_from} in "
        f"{counts['classes']:,} class{pluralize(counts['classes'], 'es')} by "
        f"{run.level_in_words}, against {_count(counts['references'], 'reference')} of "
        f"{run.references_from} without each sample's own {left_out}. "
        f"Scored by {' and '.join(options['sources'])} labels."
    )


def caveats(run: Run) -> list[str]:
    """What a reader must know before quoting the figures."""
    notes, options = run.notes, run.options
    confirmed, dicom = (notes["unscored"].get(source, 0) for source in ("confirmed", "dicom"))
    alone = run.figures.get("without_example", 0)
    possible = [
        (
            confirmed,
            f"Not scored: {_count(confirmed, 'image')} whose label was corrected or confirmed. "
            "Corrected images are mostly former errors, so runs from before look worse.",
        ),
        (dicom, f"Not scored: {_count(dicom, 'image')} labelled only by the DICOM header."),
        (
            "confirmed" in options["sources"],
            "Confirmed labels are scored. Those taken from IRMA's own suggestions flatter it.",
        ),
        (
            notes["skipped"],
            f"Left out: {_count(notes['skipped'], 'sample')} for which there are no distances.",
        ),
        (
            alone,
            f"Counted as wrong: {_count(alone, 'sample')} whose class none of the references has.",
        ),
        (
            notes["deleted"],
            f"Deleted since, and taken out of the figures: {_count(notes['deleted'], 'sample')}.",
        ),
        (
            options["shortlist"],
            "Only shortlisted references were ranked. "
            "Mean average precision counts the others as never found.",
        ),
        (
            run.figures["irma_score"] is not None and not notes["code_table"],
            "No code table was imported, so the score weighs by the tree of the run's own codes.",
        ),
        (
            run.collection.synthetic or run.test_collection.synthetic,
            "The images are synthetic, so the figures say nothing about real radiographs.",
        ),
    ]
    return [text for applies, text in possible if applies]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number)}"
