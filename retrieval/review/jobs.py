"""The job that predicts labels."""

from features.errors import UserError
from retrieval.archive.models import Collection
from retrieval.jobs.handlers import Run, handler
from retrieval.pipeline.searcher import Preparing
from retrieval.review import predictions
from retrieval.review.groups import jobs  # noqa: F401  # It registers its own handler.


@handler("categorise")
def categorise(run: Run, collection: int) -> dict[str, int]:
    try:
        return predictions.categorise(run, Collection.objects.get(pk=collection))
    except (Preparing, UserError, Collection.DoesNotExist) as error:
        raise UserError(f"{error} It starts again by itself.") from None
