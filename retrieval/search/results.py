"""The result behind a URL, for the pages that open from one."""

from urllib.parse import urlsplit

from django.http import Http404, HttpRequest, QueryDict
from django.shortcuts import get_object_or_404
from django.urls import resolve

from retrieval.archive.choosing import chosen_collection
from retrieval.archive.models import Image
from retrieval.search.examples import Example
from retrieval.search.finding import Result, find_neighbours
from retrieval.search.models import Query
from retrieval.search.options import Options


def result_at(request: HttpRequest, url: str) -> tuple[Example, Result]:
    """The first example and the result of any result page, given its path and query string.

    The example's ``source`` is an archive ``Image``, or the ``Query`` that holds an upload. The
    result has the neighbours that the page shows, in its order, whatever refined or filtered them.

    Raises Http404 for a URL that is no result or not this user's to see, DRF's ValidationError for
    bad options, and Preparing, EmptyCollection, StepFailed or UnreadableImage.
    """
    parts = urlsplit(url)
    match, given = resolve(parts.path), QueryDict(parts.query).dict()
    source: Query | Image
    if match.url_name == "query-result":
        source, home = get_object_or_404(Query.objects.visible_to(request), **match.kwargs), ""
    elif match.url_name == "query" and str(given.get("image")).isdecimal():
        source = get_object_or_404(Image.objects.visible_to(request), pk=given["image"])
        home = source.collection.name
    else:
        raise Http404("That is not the address of a result.")
    collection = chosen_collection(request, str(given.get("collection") or home))[0]
    if collection is None:
        raise Http404("There is no collection yet.")
    options = Options.read(collection, {"k": 24} | given, request)
    return Example(source), find_neighbours(Example(source), options, request)
