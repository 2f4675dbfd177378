"""What the commands that back up, verify and delete have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management import CommandError

from retrieval.archive.images import purge_deleted
from retrieval.archive.jobs import unfinished_erasing
from retrieval.core import commands
from retrieval.jobs.models import Job
from retrieval.jobs.runner import progress_on_stderr, run_now
from retrieval.operations.jobs import submit_due
from retrieval.pipeline.runner import Progress


@contextmanager
def working(title: str) -> Iterator[Progress]:
    """Shows the progress of work that is not a job."""
    job = Job(title=title)

    def progress(done: int, total: int, stage: str) -> None:
        job.done, job.total, job.stage = done, total, stage
        show(job)

    with progress_on_stderr(title) as show:
        yield progress


class DeletingCommand(commands.Command):
    def clear_up(self) -> None:
        """Runs the clearing job here, because there may be no worker."""
        purge_deleted()
        if (job := submit_due()) and run_now(job).state != Job.State.DONE:
            raise CommandError(f"The images are deleted, but their fits are not. {job.error}")
        if job := unfinished_erasing():
            self.stderr.write(
                f"The notes' words stay in the index until a worker has run job {job.pk}."
            )

    def finish(self, deleted: list[int]) -> None:
        self.clear_up()
        self.emit({"images": deleted}, f"Images deleted: {len(deleted):,}.")
