"""Reads a network or an experiment from XML. A file only names methods: it never brings code."""

from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from features.engine.checks import read_layout, read_network
from features.engine.methods import Method, catalogue
from features.engine.network import NetworkError, Node
from features.engine.xml_format import FORMAT, Document

MAX_BYTES = 2**20
_CHILDREN = {
    "experiment": {"description", "network", "setting"},
    "network": {"description", "node", "sink", "position"},
    "node": {"input", "parameter"},
}


def read_document(data: bytes, max_nodes: int) -> Document:
    """Raises NetworkError. Parameters are still text, and the network may not be able to run."""
    root = _parse(data)
    networks = list(root.iter("network"))
    if len(networks) != 1:
        raise NetworkError(f"An experiment has one <network>, not {len(networks)}.")
    element, name = networks[0], _attribute(root, "name")
    nodes = {key: _node(key, node) for key, node in _named(element, "node").items()}
    outputs = _values(element, "sink", "source")
    definition = {"description": _description(element), "nodes": nodes, "outputs": outputs}
    network = read_network(definition, max_nodes)
    positions = {key: _position(at) for key, at in _named(element, "position").items()}
    layout = read_layout(positions, network)
    if root is element:
        return Document(name, network, layout)
    return Document(name, network, layout, _values(root, "setting", "value"), _description(root))


def _parse(data: bytes) -> Element:
    if len(data) > MAX_BYTES:
        raise NetworkError(f"The file is larger than {MAX_BYTES // 2**20} MB, which no network is.")
    try:
        root: Element = fromstring(data, forbid_dtd=True)
    except DefusedXmlException:
        raise NetworkError("The file has a DOCTYPE, which is not read. Remove it.") from None
    except (ParseError, LookupError, ValueError) as error:  # The last two: its encoding.
        raise NetworkError(f"The file is not XML: {error}.") from None
    if root.tag not in ("network", "experiment"):
        raise NetworkError(
            f"The file holds <{root.tag}>. Only a <network> or an <experiment> can be imported; "
            "methods and feature types come from installed packages."
        )
    if (found := _attribute(root, "format")) != FORMAT:
        raise NetworkError(f"The file is in format {found}, and this IRMA reads format {FORMAT}.")
    for parent in root.iter():
        for child in parent:
            if child.tag not in _CHILDREN.get(parent.tag, ()):
                raise NetworkError(f"<{parent.tag}> cannot contain <{child.tag}>.")
    return root


def _node(name: str, element: Element) -> Node:
    method = _method(name, element)
    inputs, texts = _values(element, "input", "source"), _values(element, "parameter", "value")
    for key in sorted(inputs.keys() - method.ports | texts.keys() - method.parameters):
        kind = "input" if key in inputs.keys() - method.ports else "parameter"
        raise NetworkError(f"{method.name} has no {kind} named {key}.", name)
    return {"method": method.name, **inputs, **texts}


def _method(node: str, element: Element) -> Method:
    name = _attribute(element, "method")
    if (method := catalogue().get(name)) is None:
        raise NetworkError(f"There is no method named {name}. Install its package first.", node)
    if (version := element.get("version", str(method.version))) != str(method.version):
        raise NetworkError(
            f"The file is for version {version} of {name}, but version {method.version} is "
            "installed, whose results differ. To use that one, remove the node's version.",
            node,
        )
    return method


def _named(parent: Element, tag: str) -> dict[str, Element]:
    found = {}
    for element in parent.findall(tag):
        if (name := _attribute(element, "name")) in found:
            raise NetworkError(f"There are two of <{tag}> named {name}.")
        found[name] = element
    return found


def _values(parent: Element, tag: str, attribute: str) -> dict[str, Any]:
    return {name: _attribute(element, attribute) for name, element in _named(parent, tag).items()}


def _attribute(element: Element, name: str) -> str:
    if name not in element.attrib:
        raise NetworkError(f"A <{element.tag}> lacks the attribute {name}.")
    return element.attrib[name]


def _description(element: Element) -> str:
    return element.findtext("description", "").strip()


def _position(element: Element) -> list[float]:
    try:
        return [float(element.get(axis, "")) for axis in "xy"]
    except ValueError:
        raise NetworkError("A <position> needs the numbers x and y.") from None
