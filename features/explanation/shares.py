"""Each measure's share of one distance, found by running the plan's own methods."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from features.engine.executor import Answer, call, compute
from features.engine.methods import Gather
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
    kept = {
        step.name: found.values[step.name]
        for step in plan.in_scope(Scope.QUERY)
        if not step.type.is_a(Distances.feature_type) and step.name in found.values
    }
    return found.again(kept | plan.among(alone))


def shares(pair: Answer) -> list[Share]:
    """The parts of the distance in an answer from ``for_reference``, largest first.

    They sum to 1, unless the distance is 0.
    """

    # Once for each step, as the paths to it can double at every combination.
    @cache
    def parts_of(name: str) -> list[Share]:
        merged: dict[str, Share] = {}
        for part in _split(pair, pair.plan[name], parts_of):
            before = merged[part.step.name].share if part.step.name in merged else 0
            merged[part.step.name] = part._replace(share=part.share + before)
        return list(merged.values())

    return sorted(parts_of(pair.plan.outputs["distances"]), key=lambda part: -part.share)


def _split(pair: Answer, step: Step, parts_of: Callable[[str], list[Share]]) -> Iterator[Share]:
    """An input's part is what the step's distance loses when that input's is 0."""
    plan = pair.plan
    distances = compute(plan, step.name, pair.values)
    whole = float(distances.values[0])
    share = 1.0 if whole else 0.0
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
        weight = share * loss / (sum(losses.values()) or 1)
        for part in parts_of(step.inputs[port]):
            yield part._replace(share=weight * part.share)


def _zeroed(distances: Distances) -> Distances:
    return replace(distances, values=np.append(np.float32(0), distances.values[1:]))
