"""What the jobs that fetch files share."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager

from retrieval.ingest.options import Refused
from retrieval.jobs.runner import JobFailed, Run
from retrieval.pacs.arriving import Delivery, Inlet
from retrieval.pacs.configuration import BadConfiguration
from retrieval.pacs.models import Feed
from retrieval.pipeline.preparation import expected_failures
from retrieval.review.predicting import submit_categorising

PAGE = "/pacs/"


class SourceFailed(Exception):
    """The source as a whole cannot be read. The message names no file, address or password."""


@contextmanager
def shown_failures(key: str) -> Iterator[None]:
    """Fails the job with the reason, and shows that beside the source."""
    try:
        with expected_failures():
            yield
    except (SourceFailed, BadConfiguration, Refused, JobFailed) as error:
        Feed.beat(key, str(error))
        raise JobFailed(str(error)) from None
    Feed.beat(key)


def feed(
    run: Run,
    inlet: Inlet,
    files: Generator[Delivery, None, None],
    stored: Callable[[Delivery], None] = lambda _: None,
) -> dict[str, int]:
    """Stores, prepares and categorises. Returns the count of each outcome, over all attempts."""
    counts = Counter(run.checkpoint)
    with closing(inlet.take(files)) as batches:
        for batch in batches:
            for item in batch:
                stored(item)
            counts.update(str(item.entry.outcome) for item in batch if item.entry)
            run.report(run.job.done, run.job.total, run.job.stage, dict(counts))
    done = run.job.done
    if counts["imported"]:
        inlet.intake.finish(run.report)
        submit_categorising(inlet.collection)
    run.report(done, done)
    return dict(counts)
