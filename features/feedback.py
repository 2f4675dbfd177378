"""Relevance feedback: kernel ridge regression of the ratings on the rated images.

A *score* is exp(-d), with d a distance over its mean to all references. Scores are also the
regression's kernel, so it needs no more than each rated image's own scan of a small pool.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.engine.executor import Answer, Values, compute
from features.engine.network import BOX, CANDIDATES, LABELS, ROOT
from features.engine.plan import Plan, Scope
from features.engine.values import Candidates, Distances, Rows

Floats = NDArray[np.float64]

#: Ratings re-rank this many of the best candidates.
POOL = 160
#: A rated image's mean distance is estimated from this many references.
ANCHORS = 32
#: The noise of a full rating. A weaker one has more.
RIDGE = 0.3
#: The power to which the preference for the query's likely classes is raised while it is trusted.
CLASS_PREFERENCE = 2
#: Estimates stay this far inside (0, 1), whose ends belong to the images that were rated so.
MARGIN = 1e-3


class Scores(NamedTuple):
    #: What the result is ranked by.
    shown: Floats
    #: The same without any preference for a class.
    plain: Floats


def label_free(plan: Plan) -> str:
    """The step with the plan's distances before the references' labels have reordered them."""
    step = plan[plan.outputs["distances"]]
    while LABELS in step.inputs.values():
        before = [plan.steps[name] for name in step.inputs.values() if name in plan.steps]
        distances = [each for each in before if each.type.is_a(Distances.feature_type)]
        if not distances:
            break
        step = distances[0]
    return step.name


def rescanned(found: Answer, rows: Rows) -> Answer:
    """The same query against rows that its shortlist left out, on the same scale and posteriors."""
    first = found.distances.candidates
    candidates = Candidates(np.concatenate([rows, first.rows[len(first) :]]), first.anchors)
    # What was concluded about the query itself must not change with the rows.
    kept = {found.plan.outputs["posteriors"]: found.posteriors} | {
        step.name: found.values[step.name]
        for step in found.plan.in_scope(Scope.QUERY)
        if not isinstance(found.values.get(step.name), Distances | Candidates | None)
    }
    return found.again(found.plan.among(candidates) | kept)


def narrowed(found: Answer, wanted: NDArray[np.bool_], count: int) -> Distances:
    """The distances to the wanted rows: all of them, or a shortlist of at least ``count``."""
    distances, plan = found.distances, found.plan
    if not distances.candidates.anchors:
        return distances.among(wanted)
    candidates = Candidates(np.flatnonzero(wanted))
    if count <= len(distances.candidates):
        if np.array_equal(candidates.rows, found.values[CANDIDATES].rows):
            return distances
        again = found.again({CANDIDATES: candidates})
        candidates = compute(plan, plan.shortlists[-1], again.values)
    return rescanned(found, candidates.ranked).distances


def scores_at(found: Answer, rows: Rows) -> Scores:
    """A query's scores for ascending rows, none of which it was told to leave out."""
    if found.distances.candidates.anchors:
        found = rescanned(found, rows)
    shown = found.distances
    at = np.searchsorted(shown.candidates.ranked, rows)
    plain = compute(found.plan, label_free(found.plan), found.values)
    return Scores(_scores(shown, at), _scores(plain, at))


def boxes_at(found: Answer, rows: Sequence[int]) -> dict[int, list[float]]:
    """Where the query matches each of the rows, if its plan tells that."""
    if found.matches is None:
        return {}
    boxes = found.matches.by_row()
    # Asked in one scan, the rows are matched as thoroughly as they were when they were ranked.
    if set(rows) - boxes.keys() and (again := rescanned(found, np.unique(rows)).matches):
        boxes = again.by_row()
    return {row: boxes[row] for row in rows}


def similarities(
    plan: Plan,
    shared: Values,
    rated: Sequence[int],
    pool: Rows,
    fetch: Callable[[int], Values],
    boxes: Mapping[int, list[float]] | None = None,
) -> Floats:
    """Rated x pool: each rated reference's label-free scores, with itself as the query.

    Its features come from the references. ``fetch`` is asked for a row if those do not suffice.
    With ``boxes``, by row, only that place of each is the query.
    """
    target = label_free(plan)
    collected = {s.inputs["feature"]: shared[s.name] for s in plan.in_scope(Scope.REFERENCES)}
    count = len(shared[LABELS])
    anchors = np.linspace(0, count - 1, min(ANCHORS, count)).astype(np.intp)
    given = shared | plan.among(Candidates(np.concatenate([pool, anchors]), len(anchors)))
    known = {*given, *collected}
    steps = [step for step in plan.needs([target], known) if step.name not in known]
    lacking = any(ROOT in step.inputs.values() for step in steps)

    def scan(row: int) -> Floats:
        own = fetch(row) if lacking else {name: each[row] for name, each in collected.items()}
        if boxes:
            own[BOX] = np.array(boxes[row])
        return _scores(compute(plan, target, given | own), slice(len(pool)))

    return np.array([scan(row) for row in rated])


def refined(scores: Scores, similar: Floats, places: Rows, ratings: Floats) -> Scores:
    """The pool's scores after ratings from -1 to 1, not 0, of its members at ``places``.

    The query and the relevant images are regressed to 1 and the irrelevant ones to 0. What the
    first ranking owed to the query's likely classes is kept only while no rating contradicts it.
    """
    kernel = np.vstack([scores.plain, similar])
    between = np.column_stack([np.append(1, scores.plain[places]), kernel[:, places]])
    # A distortion model is neither symmetric nor a metric, and ridge regression needs both.
    strengths, axes = np.linalg.eigh((between + between.T) / 2)
    between = axes * np.maximum(strengths, 0) @ axes.T
    sureness = np.abs(ratings)
    noise = np.diag(RIDGE / np.append(1, np.maximum(sureness, MARGIN)))
    plain = np.linalg.solve(between + noise, np.append(1, ratings > 0)) @ kernel

    trust = 1 + min(ratings.min(), 0)
    preference = scores.shown / np.maximum(scores.plain, np.finfo(float).tiny)
    shown = plain * preference ** (CLASS_PREFERENCE * trust)
    both = np.clip([shown, plain], MARGIN, 1 - MARGIN)
    both[:, places] += sureness * ((ratings > 0) - both[:, places])
    return Scores(*both)


def _scores(distances: Distances, at: Rows | slice) -> Floats:
    relative = np.maximum(distances.values[at], 0).astype(np.float64) / (distances.mean() or 1)
    return np.asarray(np.exp(-relative))
