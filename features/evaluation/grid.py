"""The points of a grid search, read from text and counted before they are listed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, product

from features.distances.combination import combine
from features.engine.methods import Setting, catalogue
from features.engine.network import Network, NetworkError
from features.engine.plan import Plan

#: Keys and values for ``Network.bind``.
Point = dict[str, Setting]


@dataclass(frozen=True)
class Grid:
    """Every combination of the axes' values with every weighting."""

    #: Each parameter with its values. The first varies slowest.
    axes: Sequence[tuple[str, list[Setting]]]
    #: Each weight's parameter with the node that it weighs.
    weights: Sequence[tuple[str, str]] = ()
    #: Weights are multiples of 1 / shares, and sum to 1.
    shares: int = 0
    #: A parameter, with a choice of methods that lacks it. Such points are tried once, without it.
    idle: Sequence[tuple[str, Point]] = ()

    def __len__(self) -> int:
        return sum(1 for _ in self.corners()) * _simplex_size(len(self.weights), self.shares)

    def titles(self) -> dict[str, str]:
        """Each key of a point, in words."""
        weights = {key: f"weight of {node}" for key, node in self.weights}
        return {key: key for key, _ in self.axes} | weights

    def corners(self) -> Iterator[Point]:
        """The points without their weights."""
        axes = dict(self.axes)
        for corner in _combinations(axes):
            idle = {key for key, methods in self.idle if methods.items() <= corner.items()}
            if all(corner[key] == axes[key][0] for key in idle):
                yield {key: value for key, value in corner.items() if key not in idle}

    def weightings(self) -> list[Point]:
        if not self.weights:
            return [{}]
        slots = self.shares + len(self.weights) - 1
        return [
            {
                key: round((right - left - 1) / self.shares, 10)
                for (key, _), (left, right) in zip(
                    self.weights, pairwise((-1, *bars, slots)), strict=True
                )
            }
            for bars in combinations(range(slots), len(self.weights) - 1)
        ]

    def points(self) -> list[Point]:
        weightings = self.weightings()
        return [corner | weighting for corner in self.corners() for weighting in weightings]


def read_grid(network: Network, axes: Sequence[str], weights: str, limit: int) -> Grid:
    """An axis is ``NAME=A,B,C`` or ``NAME=FROM:TO[:STEP]``, and ``weights`` is ``[NODE=]STEP``.

    Raises NetworkError, also for more than ``limit`` points.
    """
    if not axes and not weights:
        raise NetworkError("Give a parameter to search, such as k=1,3,5, or a step for weights.")
    weighted, shares = _read_weights(network, weights, limit) if weights else ([], 0)
    size, read = _simplex_size(len(weighted), shares), []
    for text in axes:
        key, _, values = map(str.strip, text.partition("="))
        if not key or not values:
            raise NetworkError(f"A grid is NAME=A,B,C or NAME=FROM:TO:STEP, not {text!r}.")
        read.append((key, _read_values(values, limit)))
        size *= len(read[-1][1])
        _check_size(size, limit)
    _check_size(size, limit)
    checked, idle = _checked(network, read, [key for key, _ in weighted])
    return Grid(checked, weighted, shares, idle)


def setting_of(network: Network, key: str) -> Setting | None:
    """The value that a key of ``bind`` has in a network, if it has one."""
    network = network.completed()
    try:
        node, name = network.locate(key)
    except NetworkError:
        return network.nodes.get(key, {}).get("method")
    parameter = network.method(node).parameters[name]
    return parameter.clean(network.nodes[node].get(name, parameter.default))


def _combinations(axes: Mapping[str, Sequence[Setting]]) -> Iterator[Point]:
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def _simplex_size(weights: int, shares: int) -> int:
    return math.comb(shares + weights - 1, shares) if weights else 1


def _check_size(size: float, limit: int) -> None:
    if size > limit:
        raise NetworkError(
            f"The grid has more than {limit:,} points, the limit IRMA_MAX_GRID_POINTS. "
            "Take larger steps or fewer parameters."
        )


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise NetworkError(f"{text!r} is not a number.")


def _read_values(text: str, limit: int) -> list[str]:
    values: list[str] = []
    for item in filter(None, map(str.strip, text.split(","))):
        values += _read_range(item, limit) if ":" in item else [item]
        _check_size(len(values), limit)
    if not values:
        raise NetworkError(f"{text!r} holds no value.")
    return values


def _read_range(text: str, limit: int) -> list[str]:
    start, stop, step, *more = [*map(_number, text.split(":")), 1.0]
    if len(more) > 1 or step <= 0 or stop < start:
        raise NetworkError(f"A range is FROM:TO:STEP and goes upwards, unlike {text!r}.")
    steps = (stop - start) / step + 1e-9
    _check_size(steps, limit)
    return [f"{round(start + n * step, 12):.12g}" for n in range(int(steps) + 1)]


def _read_weights(network: Network, text: str, limit: int) -> tuple[list[tuple[str, str]], int]:
    name, _, step = map(str.strip, text.rpartition("="))
    steps = Plan.of(network).steps.values()
    known = {each.name: each for each in steps if each.method.function is combine}
    if not known:
        raise NetworkError("The experiment combines no distances, so it has no weights.")
    if name not in known and (name or len(known) > 1):
        raise NetworkError(f"Name a combination as NODE=STEP. There are: {', '.join(known)}.")
    shares = 1 / size if (size := _number(step)) > 0 else 0
    _check_size(shares, limit)
    if shares < 1 or not math.isclose(shares, round(shares), rel_tol=1e-4):
        raise NetworkError(f"The weights' step must divide 1, as 0.05 does and {step} does not.")
    node = known[name or next(iter(known))]
    return [(f"{node.name}.{p}_weight", source) for p, source in node.inputs.items()], round(shares)


def _checked(
    network: Network, axes: list[tuple[str, list[str]]], weights: list[str]
) -> tuple[list[tuple[str, list[Setting]]], list[tuple[str, Point]]]:
    """``Grid.axes`` with typed values, and ``Grid.idle``.

    Early steps come first, so that neighbouring points share matrices.
    """
    nodes = network.completed().nodes
    swaps = {key: values for key, values in axes if key in nodes and values[0] in catalogue()}
    variants = [(methods, network.bind(methods)) for methods in _combinations(swaps)]
    order = [*Plan.of(variants[0][1]).for_size(0).steps]
    taken, checked, idle = [*map(variants[0][1].locate, weights)], [], []
    for key, values in axes:
        bound = variants[0][1] if key in swaps else _first_with(key, [n for _, n in variants])
        node, name = place = (key, "method") if key in swaps else bound.locate(key)
        if place in taken:
            raise NetworkError(f"{key} is in the grid twice.")
        if node not in order and not swaps:
            raise NetworkError(f"{key} changes nothing: an evaluation does not run {node}.")
        taken.append(place)
        if key in swaps:
            tried = [network.bind(variants[0][0] | {key: value}) for value in values]
        else:
            tried = [bound.bind({key: value}) for value in values]
            idle += [(key, methods) for methods, each in variants if place not in each.parameters()]
        for each in tried:
            Plan.of(each)
        typed = list(dict.fromkeys(each.nodes[node][name] for each in tried))
        checked.append((order.index(node) if node in order else len(order), key, typed))
    return [(key, values) for _, key, values in sorted(checked, key=lambda axis: axis[0])], idle


def _first_with(key: str, networks: list[Network]) -> Network:
    """The first network that has the parameter, or else the first, which will refuse it."""
    having = (
        n for n in networks for node, name in n.parameters() if key in (name, f"{node}.{name}")
    )
    return next(having, networks[0])
