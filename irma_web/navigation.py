"""The top bar: the pages that everyone uses, and one menu each for developers and admins."""

from functools import cache, partial
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.template.loader import render_to_string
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
    """The links are a function, so that a fragment without a top bar does not pay for them."""
    return {
        "is_developer": has_role(request, Role.DEVELOPER),
        "is_admin": has_role(request, Role.ADMIN),
        "navigation": partial(_navigation, request),
    }


def _navigation(request: HttpRequest) -> str:
    # A result belongs to the search, although its address lies below the list of queries.
    is_result = request.resolver_match and request.resolver_match.url_name == "query-result"
    path = _url("query") if is_result else request.path
    urls = map(_url, _PAGES | _SAVED | _LABORATORY | _MANAGE)
    above = (url for url in urls if path == url or (url != "/" and path.startswith(url)))
    roles = tuple(role for role in Role if has_role(request, role))
    return _drawn(roles, max(above, key=len, default=""))


@cache
def _drawn(roles: tuple[Role, ...], current: str) -> str:
    """The HTML of the links. Drawing them takes a fifth of a small page's time."""

    def links(pages: Pages) -> list[Link]:
        return [Link(_url(name), text, _url(name) == current) for name, text in pages.items()]

    menus = [(text, links(pages)) for text, role, pages in _MENUS if role in roles]
    return render_to_string("_navigation.html", {"links": links(_PAGES), "menus": menus})
