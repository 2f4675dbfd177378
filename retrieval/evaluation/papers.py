"""Runs the papers' experiments on a collection, and sets the figures beside the published ones."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from features.codes import REGIONS, Level
from features.descriptors.icons import scale
from features.descriptors.tangents import tangents
from features.engine.values import Labels
from features.errors import UserError
from features.evaluation import papers
from features.evaluation.invariance import MEASURES, PROBES, SHIFTS
from features.evaluation.papers import THRESHOLD, Figures
from features.evaluation.scratch import Scratch
from features.imaging import UnreadableImage
from features.visualisation import pictures
from features.visualisation.panels import TRANSFORMS, Panel
from retrieval.archive.decoding import decode_original
from retrieval.evaluation.exports import saved_page
from retrieval.evaluation.models import Reproduction
from retrieval.evaluation.options import read_protocol
from retrieval.evaluation.plots import Series, line_plot
from retrieval.evaluation.protocol import check_samples
from retrieval.jobs.runner import Run

#: Dahmen et al. 2000: the nearest neighbour's and the kernel densities'.
TABLE_1 = {
    "euclidean": (18.1, 16.4),
    "tangent": (15.3, 14.8),
    "distortion": (16.5, 14.7),
    "distorted-tangent": (14.2, 12.5),
}
TABLE_2 = {
    "euclidean": (14.8, 14.2),
    "tangent": (13.7, 12.9),
    "distortion": (14.5, 13.2),
    "distorted-tangent": (10.6, 10.3),
}
#: The error, the mean rank and the top-3 error, where the text gives them.
REFINEMENTS = {
    "threshold": ("10.3", "1.18", ""),
    "aspect": ("8.9", "", ""),
    "cost": ("8.6", "1.17", "under 2"),
}
ICON_SIZE = {"32": 18.1, "320": 18.0}
COOCCURRENCE = "29 or more"

#: Güld et al. 2008, table 1: each year's references, classes, and errors for k = 1 and 5.
BASELINE = {
    2005: (9_000, 57, 13.3, 14.8),
    2006: (10_000, 116, 21.7, 22.0),
    2007: (11_000, 116, 20.0, 18.0),
}


#: Between them, these compute every feature that the papers need.
EXPERIMENTS = ("dahmen-2000", "cooccurrence", "clef-baseline")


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


def start(given: Mapping[str, Any], request: HttpRequest | None = None) -> Reproduction:
    """Queues the papers' experiments. ``given`` holds ``PaperOptions``."""
    protocol = read_protocol(given, request)
    samples, _ = protocol.rosters()
    if len(samples.labels(Level(protocol.level)).names) < 2:
        raise UserError(f"The collection {protocol.collection} needs two classes or more.")
    by_region = _mostly_regions(samples.labels(Level.REGION))
    first = (
        replace(protocol, level=Level.REGION) if by_region and not given.get("level") else protocol
    )
    return Reproduction.queue("papers", first, request, baseline_level=protocol.level)


def _mostly_regions(labels: Labels) -> bool:
    """Whether most images are of a body region. At this level, other labels are classes too."""
    regions = [number for number, name in enumerate(labels.names) if name in REGIONS]
    return len(regions) > 1 and bool(np.isin(labels.classes[:, 0], regions).mean() > 0.5)


def compute(job: Run, reproduction: Reproduction) -> dict[str, Any]:
    """Computes the tables and figures, and returns the fields to store."""
    revision = reproduction.collection.revision
    plans = [papers.plan_of(name) for name in EXPERIMENTS]
    first = reproduction.protocol.evaluator(plans, job.report)
    second = replace(reproduction.protocol, level=reproduction.baseline_level).evaluator(
        plans, job.report
    )
    figures = job.checkpoint["figures"] if job.checkpoint.get("revision") == revision else {}

    def report(checkpoint: dict[str, Any] | None = None) -> None:
        job.report(len(figures), len(parts), "Tables and figures", checkpoint)

    scratch = Scratch(first.batch.store, report)
    parts = papers.FirstPaper(first, scratch).sections()
    parts["baseline"] = lambda: papers.baseline(scratch.evaluator(second))
    for name, part in parts.items():
        if name not in figures:
            figure = part()
            check_samples(first)
            check_samples(second)
            figures[name] = figure
            report({"revision": revision, "figures": figures})
    samples = first.batch.samples
    result = {
        "collection": reproduction.collection.name,
        "level": reproduction.protocol.level,
        "baseline_level": reproduction.baseline_level,
        "leave_out": reproduction.protocol.leave_out,
        "tangent_image": int(samples.ids[samples.drawn(1)[0]]),
    }
    return {"result": result | figures}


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
        _table("Table 1: distance measures", figures["table_1"], TABLE_1),
        _table(second, figures["table_2"], TABLE_2),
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
    for name, theirs in REFINEMENTS.items():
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
        [[f"{s} x {s}", _rate(runs[s]), theirs] for s, theirs in ICON_SIZE.items()],
    )


def _cooccurrence(runs: Figures) -> Section:
    rows = [[NAMES[name], _rate(run), COOCCURRENCE] for name, run in runs.items()]
    return Section("Co-occurrence matrices", "", ["Classifier", "Error", "Published"], rows)


def _baseline(runs: Figures, level: str) -> Section:
    rows: list[list[object]] = [
        [NAMES[name], _rate(runs[name]["1"]), _rate(runs[name]["5"])]
        for name in NAMES
        if name in runs
    ]
    for year, (references, classes, *errors) in BASELINE.items():
        rows.append([f"Published, {year}: {references:,} references, {classes} classes", *errors])
    return Section(
        "The second paper's baseline",
        f"The published weights, on {_size(runs['combination']['1'], level)}.",
        ["Distance", "k = 1", "k = 5"],
        rows,
    )


def overview(reproduction: Reproduction) -> dict[str, Any]:
    """The context of ``_papers.html``."""
    return {
        "reproduction": reproduction,
        "introduction": introduction(reproduction.result),
        "sections": sections(reproduction.result),
        "tangents": _tangent_images(reproduction),
    }


def _tangent_images(reproduction: Reproduction) -> list[Panel]:
    """They are drawn each time, so that they never show a deleted, held or masked image."""
    image = reproduction.collection.images.filter(
        pk=reproduction.result["tangent_image"], held=False
    ).first()
    if image is None:
        return []
    try:
        icon = scale(decode_original(image).pixels)
    except (UnreadableImage, OSError):
        return []
    return [Panel("icon", icon), *map(Panel, TRANSFORMS, map(pictures.grey, tangents(icon)))]


def html(reproduction: Reproduction) -> str:
    return saved_page("evaluation/saved_papers.html", overview(reproduction))


def markdown(reproduction: Reproduction) -> str:
    def line(cells: Sequence[object]) -> str:
        return f"| {' | '.join(map(str, cells))} |"

    blocks = [f"# {reproduction}", introduction(reproduction.result)]
    for section in sections(reproduction.result):
        rule = ["---", *["---:"] * (len(section.head) - 1)]
        table = "\n".join(map(line, [section.head, rule, *section.rows]))
        blocks += [f"## {section.title}", section.text, table]
    return "\n\n".join(filter(None, blocks)) + "\n"


FILES: dict[str, tuple[str, Callable[[Reproduction], str]]] = {
    "papers.html": ("text/html", html),
    "papers.md": ("text/markdown", markdown),
    "papers.json": (
        "application/json",
        lambda reproduction: json.dumps(reproduction.result, indent=1) + "\n",
    ),
}


def download(reproduction: Reproduction, name: str) -> HttpResponse:
    if name not in FILES:
        raise Http404(f"The files are {', '.join(FILES)}.")
    if not reproduction.result:
        raise UserError("Its job has not finished.")
    media, write = FILES[name]
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(write(reproduction), f"{media}; charset=utf-8", headers=headers)
