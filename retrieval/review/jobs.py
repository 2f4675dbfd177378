"""The jobs that predict labels and check a collection's quality."""

from features.errors import UserError
from retrieval.archive.models import Collection
from retrieval.jobs.handlers import Run, handler
from retrieval.pipeline.searcher import Preparing
from retrieval.review import predictions
from retrieval.review.groups import jobs  # noqa: F401  # It registers its own handler.
from retrieval.review.quality import checks


@handler("categorise")
def categorise(run: Run, collection: int) -> dict[str, int]:
    try:
        return predictions.categorise(run, Collection.objects.get(pk=collection))
    except (Preparing, UserError) as error:
        raise UserError(f"{error} It starts again by itself.") from None


@handler(checks.HANDLER)
@handler("check-body-parts")  # Release 0.1.0 may have left such a job.
def check_quality(run: Run, collection: int, thrifty: bool = False) -> dict[str, int]:
    return checks.bring_up_to_date(Collection.objects.get(pk=collection), run.report, thrifty)
