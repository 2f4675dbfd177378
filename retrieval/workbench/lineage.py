"""Lays out a feature's lineage as a graph. The template draws it as SVG."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from features.engine import replay
from features.engine.contexts import Context

#: A node's size, and the distances between columns and between rows.
WIDTH, HEIGHT = 132, 26
ACROSS, DOWN = 164, 36
#: The most characters that fit into a node.
LONGEST = 19


@dataclass(frozen=True)
class LineageNode:
    context: Context
    url: str
    x: int
    y: int

    @property
    def kind(self) -> str:
        if replay.is_fit(self.context):
            return "fit"
        return "image" if replay.is_per_image(self.context) else "set"

    @property
    def text(self) -> str:
        """The method, with what its name says of its parameters."""
        name, inputs = self.context.name.removesuffix(")"), self.context.inputs.values()
        last = name.rpartition(" " if inputs else "(")[2]
        is_setting = not {"(", ")"} & {*last} and all(last != source.method for source in inputs)
        text = self.context.method
        if self.context.settings and is_setting:
            text = f"{text} {last}".strip()
        return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


@dataclass(frozen=True)
class Graph:
    nodes: list[LineageNode]
    #: SVG paths.
    wires: list[str]
    width: int
    height: int


def lay_out(lineage: Mapping[str, Context], urls: Mapping[str, str]) -> Graph:
    """Each node stands one column after its last input, and as level with its inputs as it can."""
    sources = {
        key: [source.key for source in context.inputs.values() if source.key in lineage]
        for key, context in lineage.items()
    }
    depths: dict[str, int] = {}
    columns = defaultdict(list)
    for key in filter(lineage.__contains__, replay.lineage(lineage.values())):
        depths[key] = max((depths[source] + 1 for source in sources[key]), default=0)
        columns[depths[key]].append(key)
    nodes: dict[str, LineageNode] = {}
    for depth in sorted(columns):
        level = {key: fmean([nodes[s].y for s in sources[key]] or [0]) for key in columns[depth]}
        free = 0
        for key in sorted(level, key=level.__getitem__):
            y = max(free, int(level[key]) // DOWN * DOWN)
            nodes[key], free = (
                LineageNode(lineage[key], urls.get(key, ""), depth * ACROSS, y),
                y + DOWN,
            )
    wires = [_wire(nodes[source], nodes[key]) for key in nodes for source in sources[key]]
    right, bottom = (max(getattr(node, axis) for node in nodes.values()) for axis in "xy")
    return Graph([*nodes.values()], wires, right + WIDTH + 4, bottom + DOWN)


def _wire(source: LineageNode, target: LineageNode) -> str:
    """A wire that skips a column runs between the rows, so that it touches no node."""
    x, y, end = source.x + WIDTH, source.y + HEIGHT // 2, target.y + HEIGHT // 2
    gap, lane = ACROSS - WIDTH, end + DOWN // 2
    if target.x - x == gap:
        return f"M{x} {y} {_bend(x, y, end)}"
    return f"M{x} {y} {_bend(x, y, lane)} H{target.x - gap} {_bend(target.x - gap, lane, end)}"


def _bend(x: int, y: int, end: int) -> str:
    middle = x + (ACROSS - WIDTH) // 2
    return f"C{middle} {y} {middle} {end} {x + ACROSS - WIDTH} {end}"
