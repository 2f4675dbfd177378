"""How ``best`` copes with turned films, each query held out of every fit."""

from collections.abc import Iterator

import numpy as np

from benchmarks.installation import install
from benchmarks.measure import Row, datasets
from benchmarks.sections.accuracy import imported
from features import encoder
from features.codes import Level
from features.engine.executor import Answer, Model, Values, answer, turned
from features.engine.fitting import Fitter
from features.engine.network import CANDIDATES, LABELS, ROOT
from features.engine.plan import Scope
from features.engine.types import Picture
from features.engine.values import Candidates

FOLDS = 5


def rows(quick: bool) -> Iterator[Row]:
    if quick or not datasets() or not encoder.available():
        return
    install()
    for data in ("irma-2007", "unifesp"):
        upright, askew = 100 * np.mean(_held_out(imported(data)), axis=0)
        what, peer = f"{data}: region error, turned or inverted", f"upright {upright:.1f} %"
        yield Row(what, f"{askew:.1f} %", peer, None, "3 points, goal 1", askew - upright <= 3)


def _held_out(name: str) -> list[list[bool]]:
    """For each image, whether its region is wrong when it is upright, and when it is turned."""
    from retrieval.archive.models import Collection
    from retrieval.pipeline.experiments import find
    from retrieval.pipeline.roster import roster_of
    from retrieval.pipeline.store import DatabaseStore

    collection, random = Collection.objects.get(name=name), np.random.default_rng(0)
    roster, store = roster_of(collection), DatabaseStore([collection], keep_matrices=False)
    labels, plan = roster.labels(Level.REGION), find("best").plan.for_size(len(roster))
    folds = np.unique_inverse(roster.images.groups).inverse_indices % FOLDS
    wrong = []
    for fold in range(FOLDS):
        rest = np.flatnonzero(folds != fold)
        images, votes = roster.images.take(rest), labels.take(rest)
        model = Fitter(store, images).fit(plan, votes)
        shared: Values = {**model.fits, LABELS: votes, CANDIDATES: Candidates.all(len(rest))}
        for step in plan.in_scope(Scope.REFERENCES):
            shared[step.name] = store.features(model, step.inputs["feature"], images)
        for row in np.flatnonzero(folds == fold):
            picture = store.picture(int(roster.images.ids[row]))
            both = [
                _ask(model, shared, turned(picture, t)) for t in (0, int(random.integers(1, 8)))
            ]
            wrong.append([found.posteriors.ranking[0] not in labels.classes[row] for found in both])
    return wrong


def _ask(model: Model, shared: Values, picture: Picture) -> Answer:
    return answer(model.plan, shared, {ROOT: picture}, lambda: picture)
