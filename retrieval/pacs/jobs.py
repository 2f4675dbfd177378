"""The jobs that import from watched folders and from a PACS."""

from collections.abc import Iterator
from contextlib import contextmanager

from features.errors import UserError
from retrieval.archive.models import Collection
from retrieval.jobs.handlers import Run, handler
from retrieval.pacs import folders, pull
from retrieval.pacs.configuration import Folder, Server, named
from retrieval.pacs.models import Feed


@handler("watch-folder")
def watch_folder(run: Run, name: str) -> dict[str, int]:
    with _recording_state(f"folders.{name}"):
        return folders.import_new_files(run, named(Folder, name))


@handler("pull-dicomweb")
def pull_from_server(run: Run, name: str, dates: str, modality: str) -> dict[str, int]:
    with _recording_state(f"servers.{name}"):
        return pull.import_matches(run, named(Server, name), dates, modality)


@contextmanager
def _recording_state(key: str) -> Iterator[None]:
    """Shows beside the source why its job has failed, or that all is well again."""
    try:
        yield
    except Collection.DoesNotExist:
        raise UserError("Its collection was deleted. Resuming fills a new, closed one.") from None
    except UserError as error:
        Feed.beat(key, str(error))
        raise
    Feed.beat(key)
