"""The job that keeps the predicted labels of unlabelled images up to date."""

import time

import numpy as np
from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils.http import urlencode

from features.engine.contexts import digest
from features.engine.executor import StepFailed
from retrieval.archive.categories import categories_for
from retrieval.archive.changes import changing
from retrieval.archive.images import BATCH
from retrieval.archive.labels import set_predictions
from retrieval.archive.models import VOTING, Collection, Label
from retrieval.batching import PAUSE
from retrieval.jobs.models import Job
from retrieval.jobs.runner import JobFailed, Run, submit
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.searcher import EmptyCollection, Preparing
from retrieval.review.categorising import Categoriser
from retrieval.review.models import Prediction, Sweep

CHUNK = 512


def categorise_all() -> None:
    """A chore."""
    for collection in Collection.objects.filter(revision__gt=0):
        submit_categorising(collection)


def submit_categorising(collection: Collection) -> Job | None:
    """The job for the images that lack an up-to-date prediction, if there are any."""
    state = {"revision": collection.revision, "basis": _basis(collection)}
    if not state["basis"] or Sweep.objects.filter(collection=collection, **state).exists():
        return None
    if not _due(collection, str(state["basis"])):
        Sweep.objects.update_or_create(collection=collection, defaults=state)
        return None
    return submit(
        f"{__name__}.categorising_job",
        {"collection": collection.pk},
        title="Categorising unlabelled images",
        collection=collection,
        key=job_key(collection),
        link=f"{reverse('review')}?{urlencode({'collection': collection.name})}",
    )


def job_key(collection: Collection) -> str:
    return f"categorise {collection.uuid}"


def categorising_job(run: Run, collection: int) -> dict[str, int]:
    try:
        return _categorise(run, Collection.objects.get(pk=collection))
    except (Preparing, EmptyCollection, StepFailed, Collection.DoesNotExist) as error:
        raise JobFailed(f"{error} It starts again by itself.") from None


def _categorise(run: Run, collection: Collection) -> dict[str, int]:
    state = {"revision": collection.revision, "basis": (basis := _basis(collection))}
    categoriser, due = Categoriser(collection), _due(collection, basis)
    counts = {"categorised": 0, "unfamiliar": 0}
    for start in range(0, len(due), CHUNK):
        run.report(start, len(due), "Classifying")
        found = list(categoriser.likelihoods(np.array(due[start : start + CHUNK])).items())
        for at in range(0, len(found), BATCH // 2):
            _store(collection, basis, dict(found[at : at + BATCH // 2]))
            time.sleep(PAUSE)
        for _, likelihoods in found:
            counts["categorised" if likelihoods else "unfamiliar"] += 1
    run.report(len(due), len(due))
    if not categoriser.searcher.behind:
        Sweep.objects.update_or_create(collection=collection, defaults=state)
    return counts


def _basis(collection: Collection) -> str:
    """What a prediction is redone for. Blank until the collection is prepared."""
    plan = current_default(collection).plan.key
    preparation = collection.preparations.filter(plan=plan).values_list("revision", "salts").first()
    terms = collection.categories.exclude(meaning=None).order_by("pk").values_list("pk", "meaning")
    return digest(plan, preparation, list(terms)) if preparation else ""


def _due(collection: Collection, basis: str) -> list[int]:
    images = collection.images.filter(held=False).order_by("pk")
    labelled = Exists(Label.objects.filter(image=OuterRef("pk"), source__in=VOTING))
    if not images.filter(labelled).exists():
        return []
    current = Exists(Prediction.objects.filter(image=OuterRef("pk"), basis=basis))
    return list(images.filter(~labelled, ~current).values_list("pk", flat=True))


def _store(collection: Collection, basis: str, found: dict[int, dict[str, float]]) -> None:
    with changing(collection):
        stored = set_predictions(collection, found)
        best = {pk: next(iter(found[pk]), "") for pk in stored}
        categories = categories_for(collection, filter(None, best.values()))
        Prediction.objects.filter(pk__in=stored).delete()
        Prediction.objects.bulk_create(
            Prediction(
                image_id=pk,
                collection=collection,
                basis=basis,
                best=categories.get(text),
                certainty=found[pk].get(text, 0),
            )
            for pk, text in best.items()
        )
