"""Starts DICOMweb imports. The job is in ``fetching``, whose libraries are slow to load."""

import json
from datetime import date

from retrieval.accounts.models import User
from retrieval.jobs.models import Job
from retrieval.jobs.runner import submit
from retrieval.pacs.configuration import Server, named
from retrieval.pacs.feeding import PAGE

HANDLER = "retrieval.pacs.fetching.search_job"


def start_search(
    owner: User | None,
    server: str,
    since: date | None = None,
    until: date | None = None,
    modality: str = "",
) -> Job:
    """Queues the import, or gives the unfinished job that has the same search."""
    source = named(Server, server)
    collection = source.destination
    days = [day.isoformat().replace("-", "") if day else "" for day in (since, until)]
    search = {"name": server, "dates": "-".join(days) if any(days) else "", "modality": modality}
    return submit(
        HANDLER,
        search,
        title=f"Importing from {server} into {collection or source.collection}",
        owner=owner,
        key=f"{source.key} {json.dumps(search)}",
        link=PAGE,
    )
