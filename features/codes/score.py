"""The hierarchical error score of ImageCLEF, and predictions that keep it low."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile

from features.codes.syntax import AXES, UNKNOWN, UNSPECIFIED, is_clutter, parse_code, split
from features.codes.table import CodeTable


def image_score(truth: str, prediction: str | None, table: CodeTable) -> float:
    """From 0 (right) to 1 (wrong or missing). Clutter costs nothing. Raises ValueError."""
    predicted = None if prediction is None else split(_required(prediction, prediction=True))
    total = 0.0
    for axis, value in split(_required(truth, prediction=False)).items():
        if is_clutter(value):
            continue
        if predicted is None:
            total += 1
        else:
            total += _axis_score(value, predicted[axis], _weights(axis, value, table))
    return round(total / len(AXES), 12)


def common_code(codes: Iterable[str]) -> str:
    """What the codes agree on: each axis up to its first disagreement, then ``*``."""
    voters = [split(code) for text in codes if (code := parse_code(text, prediction=True))]
    axes = []
    for axis, width in AXES.items():
        columns = zip(*(code[axis] for code in voters if not is_clutter(code[axis])), strict=True)
        agreed = takewhile(lambda column: len(set(column)) == 1, columns)
        axes.append("".join(column[0] for column in agreed).ljust(width, UNKNOWN))
    return "-".join(axes)


def cautious_code(codes: Iterable[str], probabilities: Iterable[float], table: CodeTable) -> str:
    """The prediction with the least expected score. Labels that are no codes are passed over."""
    beliefs: list[defaultdict[str, float]] = [defaultdict(float) for _ in AXES]
    for text, probability in zip(codes, map(float, probabilities), strict=True):
        if probability > 0 and (code := parse_code(text)):
            for belief, value in zip(beliefs, code.split("-"), strict=True):
                belief[value] += probability
    return "-".join(
        _best_prefix(axis, belief, table).ljust(width, UNKNOWN)
        for (axis, width), belief in zip(AXES.items(), beliefs, strict=True)
    )


def _best_prefix(axis: str, belief: dict[str, float], table: CodeTable) -> str:
    """Where to stop on one axis. Nothing after a ``*`` costs less than another ``*``.

    Against a wholly wrong axis, a prefix gains the weight of each position that it has right,
    and, if all are right, what the stars after it save.
    """
    right: defaultdict[str, float] = defaultdict(float)
    saved: defaultdict[str, float] = defaultdict(float, {"": 0.0})
    for value, probability in belief.items():
        if not is_clutter(value):
            for prefix, weight, saving in _gains(value, _weights(axis, value, table)):
                right[prefix] += probability * weight
                saved[prefix] += probability * saving
    for prefix in sorted(filter(None, saved), key=len):
        right[prefix] += right[prefix[:-1]]
    # Rounded, so that "500" wins its tie with "5**".
    return max(saved, key=lambda prefix: (round(right[prefix] + saved[prefix], 12), len(prefix)))


@lru_cache(maxsize=4096)
def _gains(truth: str, weights: tuple[float, ...]) -> list[tuple[str, float, float]]:
    """Each prefix of the truth, the weight of its last position, and what stars after it save."""
    gains = []
    for depth, weight in enumerate((0.0, *weights)):
        stopped = truth[:depth].ljust(len(truth), UNKNOWN)
        saving = sum(weights[depth:]) - _axis_score(truth, stopped, weights)
        gains.append((truth[:depth], weight, saving))
    return gains


def _weights(axis: str, truth: str, table: CodeTable) -> tuple[float, ...]:
    """1 / (i b) for each position i with b choices, scaled to sum to 1."""
    weights = [1 / ((i + 1) * table.branching(axis, truth[:i])) for i in range(len(truth))]
    total = sum(weights)
    return tuple([weight / total for weight in weights])


def _axis_score(truth: str, prediction: str, weights: tuple[float, ...]) -> float:
    return sum(w * cost for w, cost in zip(weights, _costs(truth, prediction), strict=True))


def _costs(truth: str, prediction: str) -> Iterator[float]:
    wrong = stopped = False
    for true, predicted in zip(truth, prediction, strict=True):
        stopped = stopped or predicted == UNKNOWN
        wrong = wrong or (not stopped and predicted != true)
        if wrong:
            yield 1.0
        elif stopped and (true, predicted) != (UNSPECIFIED, UNKNOWN):
            yield 0.5
        else:
            yield 0.0


def _required(text: str, *, prediction: bool) -> str:
    code = parse_code(text, prediction)
    if code is None:
        raise ValueError(f"{text!r} is not an IRMA code (TTTT-DDD-AAA-BBB).")
    return code
