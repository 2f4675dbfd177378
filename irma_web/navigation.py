"""What every page needs to draw its header."""

from functools import cache, partial
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse

from retrieval.accounts.roles import Role, has_role

_PAGES = [
    ("query", "Search", Role.RADIOLOGIST),
    ("queries", "Queries", Role.RADIOLOGIST),
    ("teaching-sets", "Sets", Role.RADIOLOGIST),
    ("archive", "Archive", Role.RADIOLOGIST),
    ("regions", "Regions", Role.RADIOLOGIST),
    ("review", "Review", Role.RADIOLOGIST),
    ("runs", "Evaluation", Role.DEVELOPER),
    ("feature-browser", "Features", Role.DEVELOPER),
    ("networks", "Networks", Role.DEVELOPER),
    ("jobs", "Jobs", Role.RADIOLOGIST),
    ("api-docs", "API", Role.RADIOLOGIST),
]
#: These share one menu.
_MANAGING = [
    ("imports", "Import", Role.ADMIN),
    ("pacs", "PACS", Role.ADMIN),
    ("admin:accounts_user_changelist", "Users", Role.ADMIN),
    ("admin:archive_collection_changelist", "Collections", Role.ADMIN),
    ("status", "Status", Role.ADMIN),
    ("admin:index", "Admin", Role.ADMIN),
]


_url = cache(reverse)


class Link(NamedTuple):
    url: str
    text: str
    current: bool


def context(request: HttpRequest) -> dict[str, Any]:
    return {
        "is_developer": has_role(request, Role.DEVELOPER),
        "is_admin": has_role(request, Role.ADMIN),
        "navigation": partial(_links, request, _PAGES),  # Fragments never call these.
        "managing": partial(_links, request, _MANAGING),
    }


def _links(request: HttpRequest, pages: list[tuple[str, str, Role]]) -> list[Link]:
    return [
        Link(url, text, request.path == url or (url != "/" and request.path.startswith(url)))
        for name, text, role in pages
        if has_role(request, role) and (url := _url(name))
    ]
