"""Queries from the command line, which prepares in the foreground what a page would wait for."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from rest_framework.exceptions import ValidationError

from features.engine.executor import StepFailed
from features.imaging import UnreadableImage
from retrieval.archive.models import Collection
from retrieval.jobs.runner import finish
from retrieval.pipeline.findings import prepare_findings
from retrieval.pipeline.jobs import download_for_command
from retrieval.pipeline.preparation import submit_preparation
from retrieval.pipeline.searcher import EmptyCollection, NotIndexed, Preparing, searcher_for
from retrieval.search.findings import asked_finding
from retrieval.search.models import Query
from retrieval.search.queries import Example, Search, read_upload
from retrieval.search.saved_queries import delete_expired
from retrieval.search.serializers import reasons
from retrieval.search.services import find
from retrieval.search.signals import command_searching


def query_files(
    paths: Iterable[Path], collection: Collection, given: Mapping[str, Any]
) -> Iterator[tuple[Path, dict[str, Any] | str]]:
    """Each file's result as JSON, or the reason why it has none."""
    if given["experiment"]:
        download_for_command(given["experiment"])
    try:
        search = Search.read(collection, given, None)
        asked_finding(search)
    except ValidationError as error:
        raise CommandError(reasons(error)) from None
    _prepare(search)
    prepare_findings(collection)
    delete_expired()
    for path in paths:
        try:
            with path.open("rb") as file:
                query = read_upload(file, None)
            command_searching.send(None, query=query, collection=collection)
            result = find(search.of(Example(query)), None)
        except OSError as error:
            yield path, f"{error.strerror}."
        except (ValidationError, UnreadableImage, StepFailed) as error:
            yield path, reasons(error)
        else:
            Query.begin(query, search.options, None).save()
            yield path, result.as_json(query, path.name)


def _prepare(search: Search) -> None:
    try:
        searcher_for(search.collection, search.experiment, allow_stale=False)
        return
    except Preparing as preparing:
        job = preparing.job
    except NotIndexed:
        job = submit_preparation(search.collection, search.experiment)
    except EmptyCollection as error:
        raise CommandError(str(error)) from None
    finish(job)
