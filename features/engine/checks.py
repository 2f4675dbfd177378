"""Checks a network that came from outside: first its shape, then every node."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from features.engine.methods import Setting
from features.engine.network import Network, NetworkError
from features.engine.plan import SINKS, SOURCES, Plan

LONGEST_TEXT = 1000
#: Where the builder draws each node, source and sink. A sink's key is ``sink:`` and its name.
Layout = dict[str, list[int]]

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,49}")
#: What XML cannot hold.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FARTHEST = 100_000


def read_network(data: Any, max_nodes: int) -> Network:
    """Reads data in the form of ``Network.as_dict``. The network may be unfinished."""
    if not isinstance(data, dict) or data.keys() - {"description"} != {"nodes", "outputs"}:
        raise NetworkError("A network is an object with nodes, outputs and a description.")
    if not isinstance(data["nodes"], dict):
        raise NetworkError("The nodes must be an object, by name.")
    if len(data["nodes"]) > max_nodes:
        raise NetworkError(f"A network may have {max_nodes} nodes, not {len(data['nodes'])}.")
    for name, node in data["nodes"].items():
        check_name(name, "a node")
        if name in SOURCES:
            raise NetworkError("This is the name of a source.", name)
        if not isinstance(read_settings(node, "A node", name).get("method"), str):
            raise NetworkError("It names no method.", name)
    outputs = read_settings(data["outputs"], "The outputs")
    description = read_text(data.get("description", ""), "The description")
    return Network(data["nodes"], {sink: str(node) for sink, node in outputs.items()}, description)


def read_settings(data: Any, what: str, node: str | None = None) -> dict[str, Setting]:
    if not isinstance(data, dict) or not all(isinstance(v, Setting) for v in data.values()):
        raise NetworkError(f"{what} must be an object of texts, numbers and booleans.", node)
    for key, value in data.items():
        read_text(key, "A name", node)
        read_text(str(value), key, node)
    return data


def read_text(text: Any, what: str, node: str | None = None) -> str:
    if not isinstance(text, str) or len(text) > LONGEST_TEXT or _UNWRITABLE.search(text):
        raise NetworkError(f"{what} must be plain text of at most {LONGEST_TEXT} characters.", node)
    return text


def read_layout(data: Any, network: Network) -> Layout:
    """The positions of the things that the network has or could have."""
    if not isinstance(data, dict) or not all(map(_is_position, data.values())):
        raise NetworkError(f"A layout gives each node two numbers within {_FARTHEST} of zero.")
    drawn = {*network.nodes, *SOURCES, *(f"sink:{sink}" for sink in SINKS)}
    return {key: [round(x), round(y)] for key, (x, y) in data.items() if key in drawn}


def check_name(name: str, of: str) -> None:
    if not _NAME.fullmatch(name):
        raise NetworkError(
            f"{name[:60]!r} cannot be the name of {of}. "
            "Start with a letter, and use up to 50 letters, digits, hyphens and underscores."
        )


def faults(network: Network) -> list[NetworkError]:
    """Every fault, even of nodes that reach no sink. A node after a faulty one is not checked."""
    found: dict[str, NetworkError] = {}
    for attempt in _attempts(network):
        try:
            attempt()
        except NetworkError as error:
            found.setdefault(str(error), error)
    return list(found.values())


def check(network: Network) -> None:
    """Raises the first of the faults."""
    for attempt in _attempts(network):
        attempt()


def typed(network: Network) -> Network:
    """A sound network with each parameter in its own type, also where it was given as text."""
    nodes = {name: dict(node) for name, node in network.nodes.items()}
    for name, key in network.parameters():
        if key in nodes[name]:
            nodes[name][key] = network.method(name).parameters[key].clean(nodes[name][key])
    return Network(nodes, network.outputs, network.description)


def unused(network: Network) -> list[str]:
    """The nodes of a sound network that no sink needs."""
    steps = Plan.of(network).steps
    return [name for name in network.nodes if name not in steps]


def _attempts(network: Network) -> Iterator[Callable[[], object]]:
    for name in network.nodes:
        yield partial(Plan.upto, network, [name])
    yield partial(_check_sinks, network)


def _check_sinks(network: Network) -> None:
    """Before ``Plan.of``, which would blame the classifier that it adds."""
    for sink, name in network.outputs.items():
        step = Plan.upto(network, [name]).steps.get(name)
        if sink in SINKS and not (step and step.type.is_a(SINKS[sink])):
            raise NetworkError(f"The sink for {sink} takes {SINKS[sink].name}.", name)
    Plan.of(network)


def _is_position(at: Any) -> bool:
    pair = isinstance(at, list) and len(at) == 2
    return pair and all(isinstance(n, int | float) and abs(n) <= _FARTHEST for n in at)
