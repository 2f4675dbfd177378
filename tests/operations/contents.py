"""All that an installation holds, whatever its apps."""

import io

from django.apps import apps

from retrieval.archive import facets, tree
from retrieval.archive.deletion import buried
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Collection
from retrieval.cases import hits
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pipeline import redraw, roster, searcher
from retrieval.pipeline.experiments import find
from retrieval.search import services
from retrieval.search.queries import Example, Search, read_upload
from tests.archive_fixtures import phantom_file


def tables():
    models = apps.get_models(include_auto_created=True)
    return {m._meta.label: list(m._base_manager.order_by("pk").values_list()) for m in models}


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def answer(experiment="icons"):
    example = Example(read_upload(io.BytesIO(phantom_file("chest", 99)[0]), None))
    result = services.find(Search(Collection.objects.get(), find(experiment)).of(example), None)
    return result.neighbours, result.posteriors


def forget_collections():
    """As a new process would, which a restore or an upgrade always is."""
    for cache in searcher._searchers, roster._rosters, tree._trees, facets._facets, hits._sets:
        cache.clear()


def finish_jobs():
    redraw.submit_due()
    while job := Job.objects.filter(state=Job.State.QUEUED).last():
        runner.finish(job)


def is_erased(digest, patient):
    return bool(buried([pseudonym(digest), patient]))
