"""What the jobs that fetch files share."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager

from django.db import transaction

from retrieval.ingest.options import Refused
from retrieval.jobs.runner import JobFailed, Run
from retrieval.pacs.arriving import Delivery, Inlet
from retrieval.pacs.configuration import BadConfiguration
from retrieval.pacs.models import Arrival, Feed
from retrieval.pipeline.preparation import expected_failures
from retrieval.review.predicting import submit_categorising

PAGE = "/pacs/"
#: A file, and its ``Arrival.version``.
Versioned = tuple[Delivery, str]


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
    files: Generator[Versioned, None, None],
    stored: Callable[[Delivery], None] = lambda _: None,
) -> dict[str, int]:
    """Stores, prepares and categorises. Returns the count of each outcome, over all attempts.

    If the source fails, the files that it has given until then are stored first.
    """
    counts = Counter(run.checkpoint)
    versions: dict[str, str] = {}
    failure = None

    def until_failure() -> Generator[Delivery, None, None]:
        nonlocal failure
        try:
            with closing(files):
                for item, version in files:
                    versions[item.mark] = version
                    yield item
        except SourceFailed as error:
            failure = error

    with closing(inlet.take(until_failure())) as batches:
        for batch in batches:
            with transaction.atomic():
                for item in batch:
                    arrival = Arrival.objects.filter(mark=item.mark, entry=item.entry)
                    arrival.update(version=versions.pop(item.mark, ""))
            for item in batch:
                stored(item)
            counts.update(str(item.entry.outcome) for item in batch if item.entry)
            run.report(run.job.done, run.job.total, run.job.stage, dict(counts))
    done = run.job.done
    if counts["imported"]:
        inlet.intake.finish(run.report)
        submit_categorising(inlet.collection)
    if failure:
        raise failure
    run.report(done, done)
    return dict(counts)
