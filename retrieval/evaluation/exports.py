"""A run as files: spreadsheets, a submission and a self-contained report."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.http import Http404, HttpResponse
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string
from django.utils.http import content_disposition_header

from retrieval.archive import files
from retrieval.archive.cards import Card, sees_names
from retrieval.archive.label_files import image_key
from retrieval.archive.models import Image
from retrieval.core.batching import chunks
from retrieval.core.spreadsheets import csv_response
from retrieval.core.tables import PICTURE_SUFFIX
from retrieval.evaluation import captions, plots
from retrieval.evaluation.report import Report
from retrieval.evaluation.samples import SampleResult, entries
from retrieval.evaluation.submissions import namesakes

STYLES = ("vendor/pico/pico.min.css", "app.css", "evaluation/report.css")
#: A saved report with radiographs shows this many errors, each with this many neighbours.
PICTURED_ERRORS, PICTURED_NEIGHBOURS = 100, 4
PAGE = 500

Table = tuple[Sequence[str], list[Sequence[object]]]


def overview(report: Report) -> dict[str, Any]:
    """The context of ``_report.html``."""
    return {
        "run": report.run,
        "report": report,
        "figures": captions.figures(report.run),
        "setting": captions.setting(report.run),
        "caveats": captions.caveats(report.run),
        "map": plots.heat_map(report),
        "reliability": plots.reliability_plot(report),
    }


def saved_page(template: str, context: dict[str, Any]) -> str:
    """Renders a template that extends ``_saved.html``, with the stylesheets inside."""
    styles = [Path(str(finders.find(name))).read_text("utf-8") for name in STYLES]
    return render_to_string(template, context | {"styles": styles})


def standalone(report: Report, radiographs: bool = False) -> str:
    """One HTML file that needs nothing else. It is made to be passed on, so it names no file."""
    context = overview(report)
    if radiographs:
        rows = report.select({"only": "wrong"})[:PICTURED_ERRORS]
        context["errors"] = _pictured(entries(report, rows, PICTURED_NEIGHBOURS))
    return saved_page("evaluation/saved_report.html", context)


def submission(report: Report) -> str:
    """A line for each sample: its name and its predicted code, as ImageCLEF takes them."""
    images = report.run.test_collection.images.values_list("pk", "path")
    paths = dict(images) if sees_names(report.request) else {}
    shared = namesakes(paths.values())

    def name(card: Card) -> str:
        text = paths[card.id] if image_key(card.name) in shared else card.name
        return " ".join(PICTURE_SUFFIX.sub("", text).split())

    return "".join(
        f"{name(entry.card)}\t{entry.code or entry.guesses[0].named.category}\n"
        for entry in _everyone(report)
    )


def download(report: Report, name: str) -> HttpResponseBase:
    """``name`` is one of ``NAMES``."""
    filename = f"run-{report.run.pk}-{name}"
    if name in _TABLES:
        return csv_response(filename, *_TABLES[name](report))
    if name not in _TEXTS:
        raise Http404(f"A run is exported as one of: {', '.join(NAMES)}.")
    kind, write = _TEXTS[name]
    response = HttpResponse(write(report), content_type=f"text/{kind}; charset=utf-8")
    response["Content-Disposition"] = str(content_disposition_header(True, filename))
    return response


def _everyone(report: Report) -> Iterator[SampleResult]:
    for rows in chunks(range(len(report.outcomes)), PAGE):
        yield from entries(report, rows, neighbours=1)


def _samples(report: Report) -> Table:
    header = [
        "id",
        "name",
        "labels",
        "predicted",
        "probability",
        "rank",
        "nearest",
        "code",
        "score",
    ]
    return header, [
        (
            entry.card.id,
            entry.card.name,
            "|".join(label.category for label in entry.labels),
            entry.guesses[0].named.category,
            round(entry.guesses[0].probability, 6),
            entry.rank,
            entry.neighbours[0].id if entry.neighbours else None,
            entry.code,
            entry.score,
        )
        for entry in _everyone(report)
    ]


def _classes(report: Report) -> Table:
    return ["category", "name", "samples", "errors", "error_rate", "intruders"], [
        (row.named.category, row.named.name, row.samples, row.errors, row.error_rate, row.intruders)
        for row in report.class_rows
    ]


def _confusion(report: Report) -> Table:
    names = report.confusion.names
    return ["true", "predicted", "samples"], [
        (names[actual], names[predicted], count)
        for actual, predicted, count in report.confusion.cells
    ]


def _pictured(errors: list[SampleResult]) -> list[dict[str, Any]]:
    """Each entry with its thumbnail and its neighbours', in base 64. Held images have none."""
    ids = {pk for entry in errors for pk in (entry.card.id, *(n.id for n in entry.neighbours))}
    pictures = {}
    for pk, digest in Image.objects.filter(pk__in=ids, held=False).values_list("pk", "digest"):
        with suppress(FileNotFoundError):
            pictures[pk] = base64.b64encode(files.read(files.thumbnail_name(digest))).decode()
    return [
        {
            "entry": entry,
            "picture": pictures.get(entry.card.id),
            "neighbours": [(near, pictures.get(near.id)) for near in entry.neighbours],
        }
        for entry in errors
    ]


_TABLES = {"samples.csv": _samples, "classes.csv": _classes, "confusion.csv": _confusion}
_TEXTS: dict[str, tuple[str, Callable[[Report], str]]] = {
    "submission.txt": ("plain", submission),
    "report.html": ("html", standalone),
    "report-with-radiographs.html": ("html", lambda report: standalone(report, radiographs=True)),
}
NAMES = [*_TABLES, *_TEXTS]
