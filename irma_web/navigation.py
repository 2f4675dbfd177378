"""The top bar: the pages that everyone uses, and one menu each for developers and admins."""

from functools import cache, partial
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse

from retrieval.accounts.roles import Role, has_role

#: Each page's text, by the name of its URL.
Pages = dict[str, str]

_PAGES = {"query": "Search", "archive": "Archive", "review": "Review"}
_SAVED = {"queries": "Queries", "teaching-sets": "Teaching sets"}
_LABORATORY = {
    "runs": "Evaluation",
    "networks": "Networks",
    "feature-browser": "Features",
    "cohorts": "Exports",
    "jobs": "Jobs",
    "api-docs": "API",
}
_MANAGE = {
    "imports": "Import",
    "pacs": "PACS",
    "admin:archive_collection_changelist": "Collections",
    "admin:accounts_user_changelist": "Users",
    "audit-log": "Audit log",
    "patient-lookup": "Delete a patient",
    "status": "Status",
}
_MENUS = [
    ("Saved", Role.RADIOLOGIST, _SAVED),
    ("Laboratory", Role.DEVELOPER, _LABORATORY),
    ("Manage", Role.ADMIN, _MANAGE),
]

_url = cache(reverse)


class Link(NamedTuple):
    url: str
    text: str
    current: bool


def context(request: HttpRequest) -> dict[str, Any]:
    """The links are functions, so that a fragment without a top bar does not pay for them."""
    return {
        "is_developer": has_role(request, Role.DEVELOPER),
        "is_admin": has_role(request, Role.ADMIN),
        "navigation": partial(_links, request, _PAGES),
        "menus": partial(_menus, request),
    }


def _menus(request: HttpRequest) -> list[tuple[str, list[Link]]]:
    return [
        (text, _links(request, pages)) for text, role, pages in _MENUS if has_role(request, role)
    ]


def _links(request: HttpRequest, pages: Pages) -> list[Link]:
    # A result belongs to the search, although its address lies below the list of queries.
    is_result = request.resolver_match and request.resolver_match.url_name == "query-result"
    path = _url("query") if is_result else request.path
    urls = dict(zip(map(_url, pages), pages.values(), strict=True))
    above = [url for url in urls if path == url or (url != "/" and path.startswith(url))]
    return [Link(url, text, url == max(above, key=len, default="")) for url, text in urls.items()]
