"""The context switch: with ``?context=KEY``, a page's radiographs become their features.

Only a finished page tells which images it shows, so its ``img`` tags are rewritten on the way out.
That takes one look-up for them all, and no page has to know about contexts.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import urlsplit

from django.http import Http404, HttpRequest, HttpResponse
from django.templatetags.static import static
from django.urls import Resolver404, resolve, reverse
from django.utils.html import escape

from features import showing
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Image
from retrieval.pipeline.contexts import Stored
from retrieval.provenance.recomputing import per_image_context, task_for

#: What ``showing.thumbnail`` gives, or why there is none.
Thumbnail = tuple[str, bool] | Exception

#: Users' text is escaped, so it holds no ``<``, ``>`` or ``"`` to mislead these.
_PICTURE = re.compile(r'(?P<link><a\s[^>]*>\s*)?(?P<img><img\s[^>]*?\bsrc="(?P<src>[^"]*)"[^>]*>)')
_TURN = re.compile(r'(class="[^"]*)\bturn-([1-7])\b')


def switch(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        response, key = view(request), request.GET.get("context")
        html = not response.streaming and response.get("Content-Type", "").startswith("text/html")
        if key and html and has_role(request, Role.DEVELOPER):
            response.content = switched(request, response.text, key)
        return response

    return middleware


def switched(request: HttpRequest, page: str, key: str) -> str:
    """The page as it is if there is no such context, which its control then says."""
    shown = {match["src"]: _subject(match["src"]) for match in _PICTURE.finditer(page)}
    images = sorted({pk for kind, pk in shown.values() if kind == "image"})
    try:
        drawn = thumbnails(request, key, images)
    except Http404:
        return page

    def rewrite(match: re.Match[str]) -> str:
        (kind, pk), link, img = shown[match["src"]], match["link"] or "", match["img"]
        turn = _TURN.search(img)
        outcome: Thumbnail
        if kind == "query" or (kind and turn):
            source = reverse("feature-picture", args=[key])
            outcome = f"{source}?{kind}={pk}&amp;turn={turn[2] if turn else 0}", True
        elif pk in drawn:
            outcome = drawn[pk]
        else:
            return match[0]
        if kind == "image":
            feature = reverse("feature", args=[pk, key])
            link = re.sub(r'(?<=\s)href="[^"]*"', f'href="{feature}"', link)
        return link + _tag(_TURN.sub(r"\1", img), match["src"], outcome)

    return _PICTURE.sub(rewrite, page)


def thumbnails(request: HttpRequest, key: str, images: Sequence[int]) -> dict[int, Thumbnail]:
    """``showing.thumbnail`` for each of the images that the user may see, or why it has none."""
    context = per_image_context(key, stored := Stored.with_keys([key]))
    task = task_for(request, [context], stored)
    visible = Image.objects.visible_to(request).filter(pk__in=images).values_list("pk", flat=True)
    draw = partial(showing.thumbnail, task.plan, task.targets[0], context)
    batches = task.each(draw, list(visible), isolated=False, chunk=len(images) + 1)
    return {item.image.pk: item.outcome for batch in batches for item in batch}


def _subject(source: str) -> tuple[str, int]:
    """Whether a URL shows an archive image or an upload, and its id."""
    try:
        match = resolve(urlsplit(source).path)
    except Resolver404:
        return "", 0
    kind = {"thumbnail": "image", "picture": "image", "query-picture": "query"}.get(match.view_name)
    return (kind, match.kwargs["pk"]) if kind else ("", 0)


def _tag(img: str, old: str, outcome: Thumbnail) -> str:
    if isinstance(outcome, Exception):
        new = f'src="{static("provenance/missing.svg")}" title="{escape(str(outcome))}"'
    else:
        new = f'src="{outcome[0]}" data-feature="{"coarse" if outcome[1] else "fine"}"'
    return img.replace(f'src="{old}"', new)
