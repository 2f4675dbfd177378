"""How well the public data sets' findings are recognised, through ``irma evaluate --findings``."""

import csv
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.installation import install
from benchmarks.measure import Row, datasets
from benchmarks.serving import IRMA
from features import encoder
from features.evaluation.findings import summary

install()

from retrieval.archive.models import file_name  # noqa: E402
from retrieval.evaluation.findings import outcomes_of  # noqa: E402
from retrieval.evaluation.models import FindingsRun  # noqa: E402

#: Each data set's file of outlines.
OUTLINES = {"nih": "boxes.csv", "fracatlas": "outlines.json", "knees": ""}
SIX = "effusion", "cardiomegaly", "atelectasis", "pneumothorax", "nodule", "mass"
#: The findings, the figure that is averaged over them, its bar and its goal.
BARS = {
    "nih": [(SIX, "auc", 0.72, 0.82)],
    "fracatlas": [
        (("fracture",), "auc", 0.81, 0.90),
        (("hardware",), "auc", 0.96, 0.99),
        (("fracture",), "place_rate", 0.45, 0.75),
    ],
    "knees": [
        (("osteoarthritis",), "auc", 0.87, 0.92),
        (("advanced osteoarthritis",), "auc", 0.91, 0.96),
    ],
}
MOST_CALIBRATION_ERROR = 0.05


def rows(quick: bool) -> Iterator[Row]:
    if quick or not (root := datasets()) or not encoder.available():
        return
    for data, outlines in OUTLINES.items():
        folder = root / data
        source = [str(folder / "images"), "--labels", str(folder / "labels.csv")]
        source += ["--outlines", str(folder / outlines)] if outlines else []
        for command in ["import_archive", *source], ["evaluate", "--findings"]:
            subprocess.check_output([*IRMA, *command, "--collection", data])
        yield from _rows_of(FindingsRun.objects.latest("pk"), folder)


def _rows_of(run: FindingsRun, folder: Path) -> Iterator[Row]:
    left_out = outcomes_of(run)
    first = np.isin(left_out.ids, _first_half(run, folder))
    halves = [summary(left_out.only(left_out.ids[half])) for half in (first, ~first)]
    for names, key, bar, goal in BARS[folder.name]:
        whole, a, b = (_mean(figures, names, key) for figures in (run.figures, *halves))
        what = f"{folder.name}, {' + '.join(names)}: {key.replace('_', ' ')}"
        ours = f"{whole:.3f} (halves {a:.3f}, {b:.3f})"
        yield Row(what, ours, bar=f"{bar}, goal {goal}", met=whole >= bar)
    worst = max(each["calibration_error"] for each in run.figures["findings"])
    bar = MOST_CALIBRATION_ERROR
    yield Row(f"{folder.name}: worst calibration", f"{worst:.3f}", bar=f"{bar}", met=worst <= bar)


def _mean(figures: dict[str, Any], names: tuple[str, ...], key: str) -> float:
    by_name = {each["finding"]: each[key] for each in figures["findings"]}
    return float(np.mean([by_name[name] for name in names]))


def _first_half(run: FindingsRun, folder: Path) -> list[int]:
    """The images of the patients on whom the models' design was chosen."""
    with (folder / "labels.csv").open() as file:
        table = {row["image"]: row["patient"] for row in csv.DictReader(file)}
    patients = sorted(set(table.values()))
    lots = dict(zip(patients, np.random.default_rng(0).permutation(len(patients)), strict=True))
    images = run.collection.images.values_list("pk", "path")
    return [pk for pk, path in images if lots[table[file_name(path)]] % 2 == 0]
