"""Files that reach the query page, and the synthetic samples that stand in for one."""

import io
from typing import IO, Any, cast

from django.http import Http404, HttpRequest

from features.codes import REGIONS
from features.imaging.pictures import png
from features.phantoms import phantom
from retrieval.accounts.models import User
from retrieval.search import steps
from retrieval.search.examples import read_upload
from retrieval.search.models import Query
from retrieval.search.options import Options
from retrieval.search.results import preferred

#: The demo collection's seeds are all lower, so the samples are new to it.
SAMPLE_SEED = 10_000


def sample_file(region: str) -> bytes:
    if region not in REGIONS:
        raise Http404("There is no such sample.")
    return png(phantom(region, SAMPLE_SEED).pixels)


def new_query(request: HttpRequest) -> Query:
    """Save a form's file as a query. Raises UnreadableImage or ValidationError."""
    options = Options.asked(preferred(request, request.GET), request)
    file: IO[Any] = request.FILES.get("image") or io.BytesIO()
    if region := request.POST.get("sample"):
        file = io.BytesIO(sample_file(region))
    query = steps.begin(read_upload(file, cast(User, request.user)), options.data, request.user)
    query.save()
    return query
