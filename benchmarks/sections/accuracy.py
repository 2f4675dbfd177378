"""Leave-one-out figures on the public data sets in IRMA_DATASETS, through ``irma evaluate``."""

import json
import subprocess
from collections.abc import Iterator
from functools import cache
from typing import Any

from benchmarks.installation import install
from benchmarks.measure import Row, datasets
from benchmarks.serving import IRMA
from features import encoder

NEAREST, ERROR = "nearest_neighbour_error_rate", "error_rate"
#: Data set, level, experiment with its settings, figure, and the range that it must lie in.
FIGURES = [
    ("irma-2007", "region", "euclidean", NEAREST, 0.109, 0.119),
    ("irma-2007", "label", "euclidean", NEAREST, 0.332, 0.342),
    ("irma-2007", "region", "dahmen-2000", ERROR, 0, 0.086),
    ("irma-2007", "region", "dahmen-2000 --set variance=pooled", ERROR, 0, 0.05),
    ("irma-2007", "label", "clef-baseline", NEAREST, 0, 0.245),
    ("irma-2007", "label", "icons", ERROR, 0, 0.21),
    ("irma-2007", "region", "icons", ERROR, 0, 1),
    ("unifesp", "label", "clef-baseline", ERROR, 0, 1),
    ("unifesp", "label", "icons", ERROR, 0, 1),
    ("irma-2007", "label", "best", ERROR, 0, 0.15),
    ("irma-2007", "region", "best", ERROR, 0, 0.018),
    ("irma-2007", "label", "best", "precision_at_10", 0.67, 1),
    ("irma-2007", "label", "best", "calibration_error", 0, 0.05),
    ("unifesp", "label", "best", ERROR, 0, 0.17),
    ("unifesp", "label", "best", "calibration_error", 0, 0.05),
]


def rows(quick: bool) -> Iterator[Row]:
    if quick or not datasets():
        return
    for data, level, experiment, figure, low, high in FIGURES:
        if experiment != "best" or encoder.available():
            value = _evaluate(data, level, experiment)[figure]
            bar = f"{low:.1%} to {high:.1%}" if (low, high) != (0, 1) else ""
            what = f"{data}, {level}, {experiment}: {figure.replace('_', ' ')}"
            yield Row(what, f"{value:.1%}", bar=bar, met=low <= value <= high)
    if encoder.available():
        ours, theirs = (
            _evaluate("irma-2007", "label", e)["irma_score"] for e in ("best", "clef-baseline")
        )
        what, peer = "irma-2007, best: ImageCLEF score", f"clef-baseline {theirs:.1f}"
        yield Row(what, f"{ours:.1f}", peer, theirs / ours, "2x, goal 2.86x", ours <= theirs / 2)


@cache
def imported(data: str) -> str:
    """The name of a collection that holds this data set."""
    install()
    folder = datasets()
    assert folder
    table = folder / "irma-code" / "code-2008-04-14.txt"
    _irma("import_archive", str(folder / data), "--collection", data, "--code-table", str(table))
    return data


@cache
def _evaluate(data: str, level: str, experiment: str) -> Any:
    options = "--collection", imported(data), "--level", level, "--experiment", *experiment.split()
    return _irma("evaluate", *options)


def _irma(*arguments: str) -> Any:
    return json.loads(subprocess.check_output([*IRMA, *arguments, "--json"]))
