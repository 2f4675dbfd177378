"""Grid search (Güld et al. 2008, section 2.4): counts the errors at each point of a grid."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.classifiers.neighbours import knn
from features.engine.executor import Answer, StepFailed, compute
from features.engine.network import Network, NetworkError
from features.engine.plan import Plan, Step
from features.engine.store import Images
from features.evaluation.evaluator import Evaluator
from features.evaluation.grid import Grid, Point, setting_of

#: A point's number of wrong samples, or why it could not be run.
Errors = int | str
#: Weightings that are tried in one pass over the samples.
SWEEP = 256


def search(
    network: Network, grid: Grid, evaluator: Callable[[], Evaluator], done: int = 0
) -> Iterator[list[Errors]]:
    """The errors of ``grid.points()[done:]``, in groups that each get a new evaluator."""
    weightings = grid.weightings()
    for corner in grid.corners():
        waiting, done = weightings[done:], max(done - len(weightings), 0)
        while waiting:
            tried = waiting[:1]
            try:
                plan = Plan.of(network.bind(corner | waiting[0]))
                if node := _voted_combination(plan, grid):
                    tried = waiting[:SWEEP]
                    yield _sweep(evaluator(), plan, node, tried)
                else:
                    yield [_errors(evaluator(), plan)]
            except (NetworkError, StepFailed) as error:
                yield [str(error)] * len(tried)
            waiting = waiting[len(tried) :]


def winner(network: Network, points: Sequence[Point], errors: Sequence[Errors]) -> int | None:
    """The point with the fewest errors. Of several, the nearest to the network's own values."""
    fewest = min((count for count in errors if isinstance(count, int)), default=None)
    change = np.zeros(len(points))
    for key in dict.fromkeys(key for point in points for key in point):
        rows = [n for n, point in enumerate(points) if key in point]
        values, own = np.array([points[n][key] for n in rows]), setting_of(network, key)
        if values.dtype.kind in "if" and own is not None:
            change[rows] += np.abs(values - own) / (np.ptp(values) or 1)
        else:
            change[rows] += values != own
    best = [n for n, count in enumerate(errors) if count == fewest]
    return min(best, key=lambda n: change[n], default=None)


def half(images: Images, seed: int) -> NDArray[np.bool_]:
    """Which images belong to a random half of the patients. No label has a say in it."""
    patients = np.random.default_rng(seed).permutation(np.unique(images.groups))
    return np.isin(images.groups, patients[: len(patients) // 2])


def _errors(evaluator: Evaluator, plan: Plan) -> int:
    ranks = evaluator.answers(plan, lambda row, found: evaluator.judge.rank(row, found.posteriors))
    return sum(rank > 1 for _, rank in ranks)


def _voted_combination(plan: Plan, grid: Grid) -> Step | None:
    """The combination whose weights are searched, if its nearest references alone decide."""
    classifier = plan[plan.outputs["posteriors"]]
    if not grid.weights or classifier.method.function is not knn or "turns" in plan.outputs:
        return None
    node = plan[classifier.inputs["distances"]]
    return node if grid.weights[0][0].rpartition(".")[0] == node.name else None


def _sweep(evaluator: Evaluator, plan: Plan, node: Step, weightings: list[Point]) -> list[Errors]:
    """The errors of many weightings, from one pass over the samples.

    Weightings that give a sample the same neighbours give it the same class, so it is classified
    once for all of them.
    """
    judge, k = evaluator.judge, int(plan[plan.outputs["posteriors"]].settings["k"])
    settings = [{key.rpartition(".")[2]: w for key, w in each.items()} for each in weightings]
    weights = np.array([[own[f"{p}_weight"] for p in node.inputs] for own in settings], np.float32)

    def wrong(row: int, found: Answer) -> NDArray[np.bool_]:
        parts = {port: compute(plan, source, found.values) for port, source in node.inputs.items()}
        normalised = [
            p.among(judge.labels.labelled).values / (p.mean() or 1) for p in parts.values()
        ]
        neighbours = _nearest(np.einsum("wp,pr->wr", weights, np.stack(normalised)), k)
        verdicts: dict[bytes, bool] = {}
        keys = [line.tobytes() for line in neighbours]
        for key, own in zip(keys, settings, strict=True):
            if key not in verdicts:
                posteriors = knn(node.method.function(**parts, **own), judge.labels, k=k)
                verdicts[key] = judge.rank(row, posteriors) > 1
        return np.array([verdicts[key] for key in keys])

    totals = np.zeros(len(weightings), int)
    for _, missed in evaluator.answers(plan, wrong):
        totals += missed
    return list(totals.tolist())


def _nearest(distances: NDArray[Any], k: int) -> NDArray[np.intp]:
    """A key for each row. Two keys are equal if the k nearest columns are, in the same order."""
    if distances.shape[1] > k:
        kth = distances.min(axis=1) if k == 1 else np.partition(distances, k - 1)[:, k - 1]
        distances = distances[:, (distances <= kth[:, None]).any(axis=0)]
    return distances.argsort(kind="stable")[:, :k]
