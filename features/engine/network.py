"""Networks: methods and their connections, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from features.engine.methods import Method, Setting, catalogue
from features.errors import UserError

ROOT, CANDIDATES, LABELS, BOX = "ROOT", "CANDIDATES", "LABELS", "BOX"
#: The source of the collection's findings, which its finding models alone read.
FINDINGS = "FINDINGS"

#: ``method`` names the method. Any other key is a port with its source, or a parameter.
Node = dict[str, Setting]


class NetworkError(UserError, ValueError):
    """A network that cannot run, and the node at fault if there is one."""

    def __init__(self, reason: str, node: str | None = None) -> None:
        super().__init__(f"{node}: {reason}" if node else reason)
        self.reason, self.node, self.details = reason, node, {"node": node}


@dataclass(frozen=True)
class Network:
    """Named nodes, and for each sink the node that feeds it.

    A port's source is another node, or ``ROOT``, ``CANDIDATES``, ``LABELS`` or ``BOX``. Ports for
    candidates, labels and a box take those three unless they are connected to something else.
    """

    nodes: dict[str, Node]
    outputs: dict[str, str]
    description: str = field(default="", compare=False)

    def as_dict(self) -> dict[str, Any]:
        return {"description": self.description, "nodes": self.nodes, "outputs": self.outputs}

    def method(self, name: str) -> Method:
        wanted = str(self.nodes[name].get("method"))
        if wanted not in catalogue():
            raise NetworkError(f"There is no method named {wanted}.", name)
        return catalogue()[wanted]

    def completed(self) -> "Network":
        """This network with the default nodes for what it leaves open.

        Distances without posteriors get the kernel-density classifier, and turns get a policy.
        """
        nodes, outputs = dict(self.nodes), dict(self.outputs)
        if "distances" in outputs and "posteriors" not in outputs:
            width, classifier = self._free_name("width"), self._free_name("classifier")
            given = outputs["distances"]
            nodes[width] = {"method": "kernel_width", "distances": given}
            nodes[classifier] = {"method": "kernel_density", "distances": given, "widths": width}
            outputs["posteriors"] = classifier
        if "turns" in outputs and "policy" not in outputs:
            outputs["policy"] = self._free_name("policy")
            nodes[outputs["policy"]] = {"method": "turn_policy"}
        return Network(nodes, outputs, self.description)

    def bind(self, settings: Mapping[str, Setting]) -> "Network":
        """This network with other parameters.

        A key is ``node.parameter``, or ``parameter`` where that is unambiguous. A bare ``encoder``
        is set in every node that has one. A node's own name as the key replaces its method:
        ``classifier=knn``. A port that only the new method has takes the node of its own name, and
        ``kernel_density`` gets a node for its widths.
        """
        complete = self.completed()
        nodes = {name: dict(node) for name, node in complete.nodes.items()}
        bound = Network(nodes, complete.outputs, self.description)
        swaps = {key for key, value in settings.items() if key in nodes and value in catalogue()}
        for name in sorted(swaps):
            new = catalogue()[str(settings[name])]
            kept = {k: v for k, v in nodes[name].items() if k in new.ports or k in new.parameters}
            added = new.ports.keys() - complete.method(name).ports.keys()
            namesakes = {port: port for port in new.ports if port in added and port in nodes}
            nodes[name] = node = {"method": new.name, **namesakes, **kept}
            if new.name == "kernel_density" and "widths" not in node and "distances" in node:
                node["widths"] = width = bound._free_name("width")
                nodes[width] = {"method": "kernel_width", "distances": node["distances"]}
        for key, value in settings.items():
            for name, parameter in [] if key in swaps else bound.places(key):
                try:
                    nodes[name][parameter] = bound.method(name).parameters[parameter].clean(value)
                except ValueError as error:
                    raise NetworkError(str(error), name) from None
        return bound

    def in_words(self) -> dict[str, str]:
        """Each node as a call, and each sink's source. Two networks are compared by these."""
        calls = {}
        for name, node in self.nodes.items():
            given = sorted(f"{key}={value}" for key, value in node.items() if key != "method")
            calls[f"Node {name}"] = f"{node['method']}({', '.join(given)})"
        return calls | {f"The sink for {sink}": node for sink, node in self.outputs.items()}

    def parameters(self) -> list[tuple[str, str]]:
        """Every node and parameter that ``bind`` can set."""
        return [(name, key) for name in self.nodes for key in self.method(name).parameters]

    def locate(self, key: str) -> tuple[str, str]:
        """The first of a key's ``places``."""
        return self.places(key)[0]

    def places(self, key: str) -> list[tuple[str, str]]:
        """The nodes and parameters that a key of ``bind`` sets: one, but for ``encoder``."""
        known = self.parameters()
        found = [(node, name) for node, name in known if key in (name, f"{node}.{name}")]
        meant = [(node, name) for node, name in found if name in self.nodes[node]] or found
        if found and key == "encoder":
            return found
        if len(meant) == 1:
            return meant
        choices = ", ".join(f"{node}.{name}" for node, name in meant or known)
        problem = "could mean any of" if meant else "is not a parameter. The parameters are"
        raise NetworkError(f"{key} {problem}: {choices}.")

    def _free_name(self, name: str) -> str:
        return self._free_name(f"{name}_") if name in self.nodes else name
