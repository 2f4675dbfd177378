"""Writes networks, experiments, methods and feature types as XML."""

from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from features.engine.descriptions import describe_methods, describe_types
from features.engine.xml_format import FORMAT, Document


def document_xml(document: Document) -> bytes:
    if document.settings is None:
        return _file(_network(document))
    root = Element("experiment", name=document.name)
    _describe(root, document.description)
    root.append(_network(document))
    for name, value in document.settings.items():
        _add(root, "setting", {"name": name, "value": value})
    return _file(root)


def methods_xml() -> bytes:
    root = Element("methods")
    for method in describe_methods():
        element = _add(root, "method", {key: method[key] for key in ("name", "version", "group")})
        _describe(element, method["description"])
        for port in method["inputs"]:
            _add(element, "input", port | {"parent": None})
        _add(element, "output", {key: method["output"][key] for key in ("type", "gather")})
        for parameter in method["parameters"]:
            added = _add(element, "parameter", parameter | {"choices": None})
            for choice in parameter["choices"]:
                _add(added, "choice", {"value": choice})
    return _file(root)


def types_xml() -> bytes:
    root = Element("types")
    for kind in describe_types():
        _describe(_add(root, "type", kind | {"description": None}), kind["description"])
    return _file(root)


def _network(document: Document) -> Element:
    network, root = document.network, Element("network", name=document.name)
    _describe(root, network.description)
    for name, node in network.nodes.items():
        method = network.method(name)
        element = _add(root, "node", {"name": name, "method": method.name})
        element.set("version", str(method.version))
        for key, value in node.items():
            if key in method.ports:
                _add(element, "input", {"name": key, "source": value})
            elif key != "method":
                _add(element, "parameter", {"name": key, "value": value})
    for sink, source in network.outputs.items():
        _add(root, "sink", {"name": sink, "source": source})
    for name, (x, y) in document.layout.items():
        _add(root, "position", {"name": name, "x": x, "y": y})
    return root


def _add(parent: Element, tag: str, attributes: Mapping[str, Any]) -> Element:
    texts = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in attributes.items()
        if value is not None
    }
    return SubElement(parent, tag, texts)


def _describe(parent: Element, text: str) -> None:
    if text:
        SubElement(parent, "description").text = text


def _file(root: Element) -> bytes:
    root.set("format", FORMAT)
    indent(root)
    data: bytes = tostring(root, "utf-8", xml_declaration=True)
    return data + b"\n"
