"""A table of predictions for many files.

The browser sends them one by one, so that a bad one fails alone. It also keeps their names, which
the server sees only to write them into the CSV file.
"""

from itertools import chain
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from rest_framework.exceptions import ValidationError

from retrieval.core.requests import id_in
from retrieval.core.spreadsheets import csv_response
from retrieval.pipeline.searcher import Preparing
from retrieval.search.exports import likelihood_cells
from retrieval.search.pages import new_query
from retrieval.search.queries import Search, stored
from retrieval.search.serializers import plain_reasons
from retrieval.search.services import FAILURES, LEAST, find

MOST_FILES = 200
COLUMNS = ["file", "query", "category", "description", "probability"]
COLUMNS += ["second", "second_probability", "code", "unfamiliar", "problem", "unsure"]


@require_http_methods(["GET", "HEAD", "POST"])
def table(request: HttpRequest) -> HttpResponse:
    """The table of the queries that the URL lists, or the row for a file that is sent."""
    if request.method != "POST":
        context = {"ids": _ids(request.GET.getlist("query")), "most_files": MOST_FILES}
        return render(request, "search/batch.html", context)
    try:
        row = _row(request, new_query(request).pk)
    except (ValidationError, *FAILURES) as error:
        row = {"problem": plain_reasons(error)}
    return render(request, "search/_batch_row.html", row)


@require_safe
def row(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "search/_batch_row.html", _row(request, pk))


@require_POST
def spreadsheet(request: HttpRequest) -> HttpResponseBase:
    form = request.POST
    rows = [
        {"file": name} | _cells(_row(request, pk) if pk else {"problem": problem})
        for name, pk, problem in zip(
            form.getlist("name"), _ids(form.getlist("query")), form.getlist("problem"), strict=False
        )
    ]
    columns = list(dict.fromkeys(chain(COLUMNS, *rows)))
    lines = [[row.get(name) for name in columns] for row in rows]
    return csv_response("predictions.csv", columns, lines)


def _ids(given: list[str]) -> list[int]:
    return [id_in(pk) or 0 for pk in given[:MOST_FILES]]


def _row(request: HttpRequest, pk: int) -> dict[str, Any]:
    try:
        query = stored(request, pk)
        return {"pk": pk, "result": find(Search.stored(query, {"k": 4}, request), request)}
    except Preparing as preparing:
        return {"pk": pk, "problem": str(preparing), "waiting": True}
    except (ValidationError, Http404, *FAILURES) as error:
        return {"problem": plain_reasons(error)}


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    values = {"query": row.get("pk"), "problem": row.get("problem")}
    if result := row.get("result"):
        values["unsure"] = "yes" if result.unsure else "no"
        if result.unfamiliar:  # The table gives no category and no finding for it either.
            return values | {"unfamiliar": "yes"}
        values |= {"code": result.code, "unfamiliar": "no"}
        for first in result.posteriors[:1]:
            values |= {"category": first.category, "description": first.name}
            values["probability"] = round(first.probability, 4)
        for second in (each for each in result.posteriors[1:2] if each.probability >= LEAST):
            values |= {
                "second": second.category,
                "second_probability": round(second.probability, 4),
            }
        if result.likelihoods.all:
            likely = (each.finding for each in result.likelihoods.likely)
            values["likely_findings"] = " | ".join(likely)
            values |= likelihood_cells(result.likelihoods.shown)
    return values
