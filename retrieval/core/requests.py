"""Reads what a request gives, in the same way for every app."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest

from features.errors import UserError

if TYPE_CHECKING:
    from rest_framework.serializers import BaseSerializer


def id_in(text: str) -> int | None:
    """The text as a row's id, or None if it is not a number or is too long for one."""
    return int(text) if text.isdecimal() and len(text) <= 18 else None


def page_of(request: HttpRequest, items: Any, size: int) -> Page[Any]:
    """The page that ``?page=`` names, or the nearest one that there is."""
    return Paginator(items, size).get_page(request.GET.get("page"))


def refuse_unknown(request: HttpRequest, known: Iterable[str]) -> None:
    """Raises UserError for a mistyped filter, which would otherwise let everything pass."""
    known = sorted(known)
    if unknown := sorted(request.GET.keys() - {*known, "page", "format"}):
        raise UserError(f"There is no option {unknown[0][:40]!r} here. Use {', '.join(known)}.")


def validated(form: "type[BaseSerializer[Any]]", data: Any, **options: Any) -> dict[str, Any]:
    """Raises DRF's ValidationError."""
    filled = form(data=data, **options)
    filled.is_valid(raise_exception=True)
    return dict(filled.validated_data)
