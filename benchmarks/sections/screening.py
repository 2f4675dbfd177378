"""How ``best`` copes with turned films and foreign images, each query held out of every fit."""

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
from features.imaging import read_reduced

FOLDS = 5


def rows(quick: bool) -> Iterator[Row]:
    folder = datasets()
    if quick or not folder or not encoder.available():
        return
    install()
    foreign = [read_reduced(f.read_bytes()).pixels for f in (folder / "not-radiographs").iterdir()]
    for data in ("irma-2007", "unifesp"):
        own, flagged = _held_out(imported(data), foreign)
        upright, askew, alarms = 100 * np.mean(own, axis=0)
        what, peer = f"{data}: region error, turned or inverted", f"upright {upright:.1f} %"
        yield Row(what, f"{askew:.1f} %", peer, None, "3 points, goal 1", askew - upright <= 3)
        share, peer = np.mean(flagged), f"its own kind {alarms:.1f} %"
        bar, met = "90 % with 3 %, goal 99 %", bool(share >= 0.9 and alarms <= 3)
        yield Row(f"{data}: CT and MR marked unfamiliar", f"{share:.1%}", peer, None, bar, met)


def _held_out(name: str, foreign: list[Picture]) -> tuple[list[list[bool]], list[bool]]:
    """Per image: wrong when upright, wrong when turned, marked. Per foreign one: marked."""
    from retrieval.archive.models import Collection
    from retrieval.pipeline.experiments import find
    from retrieval.pipeline.roster import roster_of
    from retrieval.pipeline.store import DatabaseStore

    collection, random = Collection.objects.get(name=name), np.random.default_rng(0)
    roster, store = roster_of(collection), DatabaseStore([collection], keep_matrices=False)
    labels, plan = roster.labels(Level.REGION), find("best").plan.for_size(len(roster))
    folds = np.unique_inverse(roster.images.groups).inverse_indices % FOLDS
    own, flagged = [], []
    for fold in range(FOLDS):
        rest = np.flatnonzero(folds != fold)
        images, votes = roster.images.take(rest), labels.take(rest)
        model = Fitter(store, images).fit(plan, votes)
        shared: Values = {**model.fits, LABELS: votes, CANDIDATES: Candidates.all(len(rest))}
        for step in plan.in_scope(Scope.REFERENCES):
            shared[step.name] = store.features(model, step.inputs["feature"], images)
        flagged += [_ask(model, shared, picture).unfamiliar for picture in foreign]
        for row in np.flatnonzero(folds == fold):
            picture = store.picture(int(roster.images.ids[row]))
            both = [
                _ask(model, shared, turned(picture, t)) for t in (0, int(random.integers(1, 8)))
            ]
            wrong = [found.posteriors.ranking[0] not in labels.classes[row] for found in both]
            own.append([*wrong, both[0].unfamiliar])
    return own, flagged


def _ask(model: Model, shared: Values, picture: Picture) -> Answer:
    return answer(model.plan, shared, {ROOT: picture}, lambda: picture)
