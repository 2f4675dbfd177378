"""What a page's address or upload asks for, with the user's preferences filled in."""

import io
from collections.abc import Mapping
from typing import IO, Any, cast
from urllib.parse import urlsplit

from django.http import Http404, HttpRequest, QueryDict
from django.shortcuts import get_object_or_404
from django.urls import resolve
from django.utils.http import url_has_allowed_host_and_scheme

from features.codes import REGIONS
from features.imaging.pictures import png
from features.phantoms import phantom
from retrieval.accounts.models import User
from retrieval.archive.models import Collection, Image
from retrieval.core.requests import id_in
from retrieval.pipeline.experiments import Experiment, current_default, visible
from retrieval.search.models import Query
from retrieval.search.queries import Example, Search, options_in, read_upload, stored
from retrieval.search.services import Result, find

#: The demo collection is drawn from lower seeds, so it does not contain the samples.
SAMPLE_SEED = 10_000


def result_at(request: HttpRequest, url: str) -> tuple[Example, Result]:
    """The first example and the result of any result page, given its path and query string.

    The example's ``source`` is an archive ``Image``, or the ``Query`` that holds an upload. The
    result has the neighbours that the page shows, in its order, whatever refined or filtered them.

    Raises Http404 for a URL that is no result or not this user's to see, DRF's ValidationError for
    bad options, and Preparing, EmptyCollection, StepFailed or UnreadableImage.
    """
    query, given = step_at(request, url)
    result = find(page_search(request, query, given), request, suggest=True)
    return result.examples[0][0], result


def step_at(request: HttpRequest, url: str) -> tuple[Query, dict[str, Any]]:
    """The step that a result page's address shows, and what its query string gives."""
    if url_has_allowed_host_and_scheme(url, None):
        parts = urlsplit(url)
        match, given = resolve(parts.path), QueryDict(parts.query).dict()
        if match.url_name == "query-result":
            return stored(request, match.kwargs["pk"]), given
        if match.url_name == "query":
            return from_archive(request, given), given
    raise Http404("That is not the address of a result.")


def from_archive(request: HttpRequest, given: Mapping[str, Any]) -> Query:
    """The first step for the image that a URL names. It is saved only once it is refined."""
    images = Image.objects.visible_to(request).select_related("collection")
    image = get_object_or_404(images, pk=id_in(given.get("image", "")))
    options = {"collection": image.collection.name} | preferred(request, given)
    return Query.begin(image, options, request.user)


def page_search(request: HttpRequest, query: Query, given: Mapping[str, Any]) -> Search:
    """A step's search, for as many neighbours as the URL or else the user's preference says."""
    count = given.get("k") or cast(User, request.user).result_count
    return Search.stored(query, {**given, "k": count}, request)


def preferred(request: HttpRequest, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a page was given, and the user's preferences for the rest."""
    user = cast(User, request.user)
    options: dict[str, Any] = {"k": user.result_count}
    if user.experiment and any(
        e.name == user.experiment and is_preferable(e) for e in visible(request)
    ):
        options["experiment"] = user.experiment
    return options | {name: value for name, value in options_in(given).items() if value}


def is_preferable(experiment: Experiment) -> bool:
    """A search by region cannot be a preference, because it would take every file for a crop."""
    return not experiment.obstacle and not experiment.plan.by_region


def usual_experiment(request: HttpRequest, collection: Collection) -> str:
    """The name of the experiment with which a new search of this user would run."""
    return str(preferred(request, {}).get("experiment") or current_default(collection).name)


def sample_file(region: str) -> bytes:
    if region not in REGIONS:
        raise Http404("There is no such sample.")
    findings = ["nodule"] if region == "chest" else []
    return png(phantom(region, SAMPLE_SEED, findings=findings).pixels)


def new_query(request: HttpRequest) -> Query:
    """Save a form's file as a query. Raises UnreadableImage or ValidationError."""
    options = Search.asked(preferred(request, request.GET), request).options
    file: IO[Any] = request.FILES.get("image") or io.BytesIO()
    if region := request.POST.get("sample"):
        file = io.BytesIO(sample_file(region))
    query = Query.begin(read_upload(file, cast(User, request.user)), options, request.user)
    query.save()
    return query
