"""Methods and feature types as plain data, for the catalogue, the builder and XML."""

from contextlib import suppress
from functools import cache
from typing import Any

from features.engine.methods import Gather, Method, Parameter, Port, catalogue
from features.engine.network import Network, NetworkError
from features.engine.plan import IMPLIED, Plan
from features.engine.types import FIT, TYPES
from features.engine.values import Distances, Posteriors

#: In the order in which data passes through them.
GROUPS = FEATURES, COLLECTOR, FITS, DISTANCES, CLASSIFIERS = (
    "Features",
    "Collector",
    "Fits",
    "Distances",
    "Classifiers",
)


def describe_methods() -> list[dict[str, Any]]:
    described = map(_method, catalogue().values())
    return sorted(described, key=lambda method: (GROUPS.index(method["group"]), method["name"]))


def describe_types() -> list[dict[str, Any]]:
    catalogue()  # Methods bring types of their own.
    return [
        {"name": name, "parent": kind.parent and kind.parent.name, "description": kind.description}
        for name, kind in sorted(TYPES.items())
    ]


def describe_settings(network: Network) -> list[dict[str, Any]]:
    """Each key that ``bind`` takes for the nodes that run, as a parameter with its ``value``.

    A node's own name is listed if another method can take its place. The weight of an input that
    is not connected does nothing, and is left out.
    """
    network, found = network.completed(), list[dict[str, Any]]()
    steps = Plan.of(network).steps
    for name in filter(steps.__contains__, network.nodes):
        node, method = network.nodes[name], network.method(name)
        about: dict[str, Any] = {"node": name, "method": method.name}
        about["summary"] = _method(method)["description"].partition("\n")[0]
        idle = {f"{port}_weight" for port in method.ports if port not in node}
        if len(methods := _replacements(network, name)) > 1:
            swap = {"name": "method", "type": "str", "choices": methods, "low": None, "high": None}
            found.append(about | swap | {"key": name, "value": method.name})
        for key, parameter in method.parameters.items():
            if key not in idle:
                setting = {"key": f"{name}.{key}", "value": node.get(key, parameter.default)}
                found.append(about | _parameter(parameter) | setting)
    return found


def _replacements(network: Network, node: str) -> list[str]:
    """The methods of the same output type with which the network can still run."""
    output, found = network.method(node).output, []
    for name, method in sorted(catalogue().items()):
        if (method.output.type, method.output.gather) == (output.type, output.gather):
            with suppress(NetworkError):
                Plan.of(network.bind({node: name}))
                found.append(name)
    return found


def _method(method: Method) -> dict[str, Any]:
    parameters = [_parameter(parameter) for parameter in method.parameters.values()]
    return _outline(method) | {"parameters": parameters}


@cache
def _outline(method: Method) -> dict[str, Any]:
    """All but the parameters, whose choices may change while the program runs."""
    paragraphs = method.description.replace("``", "").split("\n\n")
    return {
        "name": method.name,
        "version": method.version,
        "group": _group(method),
        "description": "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs),
        "inputs": [_port(port) for port in method.ports.values()],
        "output": _port(method.output),
    }


def _group(method: Method) -> str:
    given = method.output.type
    if method.output.gather is Gather.REFERENCES:
        return COLLECTOR
    if given.is_a(FIT):
        return FITS
    if given == Posteriors.feature_type:
        return CLASSIFIERS
    if given.is_a(Distances.feature_type) or given in IMPLIED:
        return DISTANCES
    on_distances = any(port.type == Distances.feature_type for port in method.ports.values())
    return CLASSIFIERS if on_distances else FEATURES


def _port(port: Port) -> dict[str, Any]:
    return {
        "name": port.name,
        "type": port.type.name,
        "parent": port.type.parent and port.type.parent.name,
        "gather": port.gather.value,
        "optional": port.optional,
        "implied": IMPLIED.get(port.type),
        "when": port.when and f"{port.when.parameter}={port.when.value}",
    }


def _parameter(parameter: Parameter) -> dict[str, Any]:
    return {
        "name": parameter.name,
        "type": parameter.type.__name__,
        "default": parameter.default,
        "choices": list(parameter.choices),
        "low": parameter.range and parameter.range.low,
        "high": parameter.range and parameter.range.high,
    }
