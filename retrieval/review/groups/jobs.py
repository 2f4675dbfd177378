"""The job that looks for duplicates in a large collection. Its result is where they are kept."""

from typing import Any

from features.errors import UserError
from retrieval.archive.models import Collection
from retrieval.jobs.handlers import Run, handler
from retrieval.pipeline.searcher import Preparing
from retrieval.review.groups.offers import Offers


@handler("duplicates")
def find_duplicates(run: Run, collection: int) -> dict[str, Any]:
    try:
        offers = Offers(None, Collection.objects.get(pk=collection))
    except Preparing:
        raise UserError("The collection is being prepared. Try again after that.") from None
    return {"images": offers.searcher.roster.images.key, "sets": offers.search_duplicates(run)}
