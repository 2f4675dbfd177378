"""The jobs that choose new prototypes and carry a name to its category's images."""

from typing import Any

from retrieval.archive.models import Collection
from retrieval.jobs.handlers import Run, handler
from retrieval.pipeline.preparation import prepare
from retrieval.regions.index import experiment, is_on
from retrieval.regions.places import carry_name


@handler("index-regions")
def refit_job(run: Run, collection: int) -> dict[str, int]:
    found = Collection.objects.get(pk=collection)
    return prepare(found, experiment().plan, run.report, refit=True) if is_on(found) else {}


@handler("carry-name")
def carry_job(run: Run, name: int) -> dict[str, Any]:
    return carry_name(name, run.report)
