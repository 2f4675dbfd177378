"""The papers' figures as sections with tables and plots, beside the published numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from features.evaluation.invariance import MEASURES, PROBES, SHIFTS
from features.evaluation.papers import THRESHOLD, Figures
from retrieval.optimisation import published
from retrieval.optimisation.plots import Series, line_plot

NAMES = {
    "euclidean": "Euclidean distance",
    "tangent": "Tangent distance",
    "distortion": "Distortion model",
    "distorted-tangent": "Distorted tangent distance",
    "threshold": "Distorted tangent distance, threshold",
    "aspect": "with the aspect penalty",
    "cost": "and with the Euclidean cost",
    "kernel_density": "Kernel densities",
    "synergetic": "Synergetic",
    "idm": "IDM",
    "ccf": "CCF",
    "tamura": "Tamura",
    "combination": "Combination",
}
NEAREST, ERROR = "nearest_neighbour_error_rate", "error_rate"


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    head: Sequence[str]
    rows: Sequence[Sequence[object]]
    plots: Sequence[dict[str, Any]] = ()


def introduction(figures: Figures) -> str:
    return (
        f"Errors are in per cent, with each sample's {figures['leave_out']} left out. The first "
        f"paper's experiments use {_size(figures['radius'][0], figures['level'])}. The published "
        "figures come from other images, 1,617 radiographs of six regions in the first paper, so "
        "compare the order of the rows and not their values. KD is the kernel-density classifier, "
        "with the paper's variance per class or with a pooled one."
    )


def sections(figures: Figures) -> list[Section]:
    second = f"Table 2: with a threshold of {THRESHOLD}"
    return [
        _table("Table 1: distance measures", figures["table_1"], published.TABLE_1),
        _table(second, figures["table_2"], published.TABLE_2),
        _refinements(figures["refinements"]),
        _radius(figures["radius"]),
        *([_shift(figures["shift"])] if figures["shift"] else []),
        _icon_size(figures["icon_size"]),
        _cooccurrence(figures["cooccurrence"]),
        _baseline(figures["baseline"], figures["baseline_level"]),
    ]


def _rate(summary: Figures, key: str = ERROR) -> str:
    return f"{100 * summary[key]:.1f}"


def _size(summary: Figures, level: str) -> str:
    return f"{summary['samples']:,} images in {summary['classes']} classes (level {level})"


def _classifiers(run: Figures) -> list[str]:
    return [_rate(run["class"], NEAREST), _rate(run["class"]), _rate(run["pooled"])]


def _table(title: str, runs: Figures, theirs: dict[str, tuple[float, float]]) -> Section:
    head = "Measure", "1-NN", "KD, per class", "KD, pooled", "Published 1-NN", "Published KD"
    rows = [[NAMES[name], *_classifiers(runs[name]), *theirs[name]] for name in theirs]
    return Section(title, "", head, rows)


def _refinements(runs: Figures) -> Section:
    head = ["System", "1-NN", "KD, per class", "KD, pooled", "Mean rank", "Top-3 error"]
    head += ["Published KD", "Published rank", "Published top-3"]
    rows = []
    for name, theirs in published.REFINEMENTS.items():
        run = runs[name]["class"]
        ranking = f"{run['mean_rank']:.2f}", _rate(run, "top3_error_rate")
        rows.append([NAMES[name], *_classifiers(runs[name]), *ranking, *theirs])
    return Section("Aspect penalty and cost", "Ranks are by the variance per class.", head, rows)


def _radius(runs: list[Figures]) -> Section:
    lines = ("KD, per class", ERROR, "first"), ("1-NN", NEAREST, "second")
    series = [
        Series(name, [(run["radius"], 100 * run[key]) for run in runs], style)
        for name, key, style in lines
    ]
    return Section(
        "Figure 5: error against radius",
        "The distorted tangent distance without a threshold. The paper's best radius is 0.7.",
        ["Radius", *(f"{run['radius']:g}" for run in runs)],
        [[name, *(_rate(run, key) for run in runs)] for name, key, _ in lines],
        [line_plot("Distorted tangent distance", "radius", "error, %", series)],
    )


def _shift(curves: Figures) -> Section:
    lines = ("own image", "own", "first"), ("competing classes", "competing", "second")
    plots, rows = [], []
    for measure in MEASURES:
        curve = curves[measure]
        series = [
            Series(name, [(x, y / 1000) for x, y in zip(SHIFTS, curve[key], strict=True)], style)
            for name, key, style in lines
        ]
        plots.append(line_plot(measure, "shift", "distance, thousands", series, from_zero=True))
        for each in series:
            rows.append(
                [f"{measure}: {each.name}", *(f"{y:,.0f}" for x, y in each.points if x >= 0)]
            )
    return Section(
        "Figures 6 to 9: distance against shift",
        "The distance, in thousands, from an icon that is shifted sideways to its original and to "
        f"the nearest icon of another class. Each is a mean over up to {PROBES} icons.",
        ["Shift in pixels", *(str(shift) for shift in SHIFTS if shift >= 0)],
        rows,
        plots,
    )


def _icon_size(runs: Figures) -> Section:
    return Section(
        "Icon size",
        f"The Euclidean distance on {runs['32']['samples']:,} images.",
        ["Icon", "1-NN", "Published"],
        [[f"{s} x {s}", _rate(runs[s]), theirs] for s, theirs in published.ICON_SIZE.items()],
    )


def _cooccurrence(runs: Figures) -> Section:
    rows = [[NAMES[name], _rate(run), published.COOCCURRENCE] for name, run in runs.items()]
    return Section("Co-occurrence matrices", "", ["Classifier", "Error", "Published"], rows)


def _baseline(runs: Figures, level: str) -> Section:
    rows: list[list[object]] = [
        [NAMES[name], _rate(runs[name]["1"]), _rate(runs[name]["5"])]
        for name in NAMES
        if name in runs
    ]
    for year, (references, classes, *errors) in published.BASELINE.items():
        rows.append([f"Published, {year}: {references:,} references, {classes} classes", *errors])
    return Section(
        "The second paper's baseline",
        f"The published weights, on {_size(runs['combination']['1'], level)}.",
        ["Distance", "k = 1", "k = 5"],
        rows,
    )
