"""Each measure's share of one distance, found by running the plan's own methods."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from features.engine.executor import Answer, call, compute
from features.engine.methods import Gather
from features.engine.network import CANDIDATES
from features.engine.plan import Scope, Step
from features.engine.values import Candidates, Distances, Posteriors


class Share(NamedTuple):
    step: Step
    share: float
    #: The measure's own distance over its mean to all references. None for a step that stretches.
    relative: float | None


def for_reference(found: Answer, row: int) -> Answer:
    """The same query with one candidate, whether or not that was one before.

    The rows that gave the means become anchors, so the means stay when its distance is altered.
    """
    plan, before = found.plan, found.distances.candidates
    anchors = before.rows[-before.anchors :]
    alone = Candidates(np.append(row, anchors), len(anchors))
    given = {}
    for step in plan.in_scope(Scope.QUERY):
        if step.is_shortlist:
            given[step.name] = alone
        elif not step.type.is_a(Distances.feature_type) and step.name in found.values:
            given[step.name] = found.values[step.name]
    return found.again(given | {CANDIDATES: alone})


def shares(pair: Answer) -> list[Share]:
    """The parts of the distance in an answer from ``for_reference``, largest first.

    They sum to 1, unless the distance is 0.
    """
    merged: dict[str, Share] = {}
    for part in _split(pair, pair.plan[pair.plan.outputs["distances"]], 1.0):
        earlier = merged.get(part.step.name)
        merged[part.step.name] = part._replace(share=part.share + (earlier.share if earlier else 0))
    return sorted(merged.values(), key=lambda part: -part.share)


def _split(pair: Answer, step: Step, share: float) -> Iterator[Share]:
    """An input's part is what the step's distance loses when that input's is 0."""
    plan = pair.plan
    distances = compute(plan, step.name, pair.values)
    whole = float(distances.values[0])
    share = share if whole else 0.0
    inputs = {port: compute(plan, source, pair.values) for port, source in step.inputs.items()}
    measures = {port: value for port, value in inputs.items() if isinstance(value, Distances)}
    if not measures or step.sources(Gather.REFERENCES):
        yield Share(step, share, whole / (distances.mean() or 1))
        return
    if len(measures) == 1 and any(isinstance(value, Posteriors) for value in inputs.values()):
        [before] = measures.values()
        stretch = max(1 - float(before.values[0]) / (whole or 1), 0)
        yield Share(step, share * stretch, None)
        share *= 1 - stretch
    losses = {
        port: abs(whole - float(call(plan, step.name, inputs | {port: _zeroed(value)}).values[0]))
        for port, value in measures.items()
    }
    for port, loss in losses.items():
        part = share * loss / (sum(losses.values()) or 1)
        yield from _split(pair, plan[step.inputs[port]], part)


def _zeroed(distances: Distances) -> Distances:
    return replace(distances, values=np.append(np.float32(0), distances.values[1:]))
