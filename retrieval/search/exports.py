"""A result or a teaching set as a CSV file or as a sheet to print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.text import slugify

from retrieval.accounts.roles import Role, has_role
from retrieval.archive.cards import Card
from retrieval.archive.models import Image
from retrieval.core.spreadsheets import csv_response
from retrieval.search.findings import Likelihood

COLUMNS = ["image", "file", "score", "rating", "labels", "description"]
COLUMNS += ["findings", "notes", "view", "study_date"]


def export(
    request: HttpRequest,
    title: str,
    cards: Sequence[Card],
    extra: Mapping[int, dict[str, Any]],
    more_columns: Sequence[str] = (),
    **context: Any,
) -> HttpResponseBase:
    """The form that ``?as=`` names. ``extra`` has what a result says of each image."""
    rows = [row | extra.get(row["image"], {}) for row in _rows(cards)]
    if request.GET["as"] != "csv":
        return render(request, "search/sheet.html", {"title": title, "rows": rows} | context)
    hidden = [] if has_role(request, Role.ADMIN) else ["file"]
    columns = [name for name in COLUMNS if name not in hidden + ([] if extra else COLUMNS[2:4])]
    columns += more_columns
    lines = ([row.get(name, "") for name in columns] for row in rows)
    return csv_response(f"{slugify(title, allow_unicode=True) or 'images'}.csv", columns, lines)


def likelihood_cells(likelihoods: Iterable[Likelihood], prefix: str = "") -> dict[str, float]:
    """By heading, each probability with its usual rate and how well its model did."""
    return {
        f"{prefix}{figure}: {each.finding}": round(value or 0, 4)
        for each in likelihoods
        for figure, value in [
            ("probability", each.probability),
            ("rate", each.rate),
            ("auc", each.auc),
        ]
    }


def _rows(cards: Sequence[Card]) -> list[dict[str, Any]]:
    ids = [card.id for card in cards]
    images = Image.objects.only("notes", "metadata").in_bulk(ids)
    return [
        {
            "image": card.id,
            "file": card.name,
            "labels": " | ".join(label.text for label in card.voting),
            "description": " | ".join(label.name for label in card.voting),
            "findings": " | ".join(card.findings),
            "notes": images[card.id].notes,
            **images[card.id].metadata,
        }
        for card in cards
        if card.id in images
    ]
