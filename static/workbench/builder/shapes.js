// How nodes and connections are drawn, and where. workbench.css has their colours.
import { SINK, lineage } from "./catalogue.js";

export const GRID = 10;
const PORT_WIDTH = 62;
const LETTER = 6.6;
const LARGE_LETTER = 19;
const LONGEST_DETAIL = 30;

const part = (tagName, selector) => ({ tagName, selector, className: selector });

function typed({ type, gather }) {
  const [name, parent = ""] = lineage(type ?? "array");
  return { "data-type": name, "data-parent": parent, "data-gather": gather };
}

function words({ type, gather }) {
  return { references: `collected ${type ?? "features"}`, sample: `${type}, of a sample` }[gather] ?? type;
}

/** The method where the node has another name, and the parameters that are not at their defaults. */
function detail(draft, id) {
  const { key, name, parameters } = draft.kind(id);
  if (key) return "";
  const node = draft.nodes[id];
  const changed = parameters.filter((each) => (node[each.name] ?? each.default) !== each.default);
  const text = [name === id ? "" : name, ...changed.map((each) => `${each.name}=${node[each.name]}`)].join(" ").trim();
  return text.length > LONGEST_DETAIL ? `${text.slice(0, LONGEST_DETAIL - 1)}…` : text;
}

export function size(draft, id) {
  const { key, inputs } = draft.kind(id);
  if (key) return { width: 120, height: 30 };
  const width = Math.max(120, inputs.length * PORT_WIDTH, id.length * 8.5 + 20, detail(draft, id).length * LETTER + 16);
  return { width: Math.ceil(width / (2 * GRID)) * 2 * GRID, height: 60 };
}

/** The width of a node in the overview, where it has to hold its name in large letters. */
function nameWidth(draft, id) {
  return Math.max(size(draft, id).width, (draft.kind(id).key ? draft.kind(id).name : id).length * LARGE_LETTER + 24);
}

function port(id, group, described, label, loose) {
  const square = described.gather === "references";
  const dot = { x: -6, y: -6, width: 12, height: 12, rx: square ? 1 : 6, ...typed(described), "data-loose": loose };
  // The wider, unseen circle is what the pointer grabs.
  const grip = { r: 13, magnet: true, title: `${label || group}: ${words(described)}` };
  return { id, group, attrs: { dot, grip, name: { text: label } } };
}

export function nodeCell(draft, id) {
  const kind = draft.kind(id);
  const [x, y] = draft.layout[id];
  const lower = detail(draft, id);
  const markup = [part("rect", "dot"), part("circle", "grip")];
  const label = { markup: [part("text", "name")], position: { name: "manual", args: { y: 9, attrs: { name: { textAnchor: "middle" } } } } };
  const inputs = kind.inputs.map((input) => {
    const loose = draft.source(id, input.name) ? "" : input.implied || input.optional ? "allowed" : "missing";
    return port(input.name, "in", input, kind.key ? "" : input.name, loose);
  });
  const outputs = kind.output ? [port(":out", "out", draft.output(id), "", "")] : [];
  const title = kind.key ? kind.name : id;
  const role = kind.key ? (id.startsWith(SINK) ? "sink" : "source") : kind.name;
  return new joint.dia.Element({
    id,
    type: "node",
    position: { x, y },
    size: size(draft, id),
    markup: [part("rect", "body"), part("rect", "plate"), part("text", "title"), part("text", "detail")],
    attrs: {
      root: { magnet: false, tabindex: 0, role: "button", "aria-label": `${title} (${role})`, "data-group": kind.group },
      body: { width: "calc(w)", height: "calc(h)", rx: kind.key ? 15 : 6 },
      plate: { x: (size(draft, id).width - nameWidth(draft, id)) / 2, y: kind.key ? -7 : 4, width: nameWidth(draft, id), height: kind.key ? 44 : 52, rx: kind.key ? 22 : 8 },
      title: { text: title, x: "calc(0.5*w)", y: kind.key ? 19.5 : lower ? 36 : 42, textAnchor: "middle" },
      detail: { text: lower, x: "calc(0.5*w)", y: 50, textAnchor: "middle" },
    },
    ports: {
      groups: { in: { position: "top", markup, label }, out: { position: "bottom", markup, label } },
      items: [...inputs, ...outputs],
    },
  });
}

export function linkCell(carried, ends = {}) {
  return new joint.dia.Link({
    type: "wire",
    z: -1,
    markup: [part("path", "reach"), part("path", "line")],
    attrs: { reach: { connection: true }, line: { connection: true, ...typed(carried) } },
    ...ends,
  });
}

/** A curve that leaves downwards and arrives from above. */
export function connector(from, to) {
  const bend = Math.max(24, Math.min(Math.abs(to.y - from.y) / 2, 120));
  return `M ${from.x} ${from.y} C ${from.x} ${from.y + bend} ${to.x} ${to.y - bend} ${to.x} ${to.y}`;
}

export const snap = (value) => Math.round(value / GRID) * GRID;

/** A position for everything: in layers, from the sources down to the sinks. */
export function tidyLayout(draft) {
  // A large network is seen from afar, where its names are drawn wider than its nodes.
  const large = Object.keys(draft.nodes).length > 10;
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 24, edgesep: 14, ranksep: large ? 20 : 40 });
  const { ids, edges } = draft;
  for (const id of ids) {
    const { width, height } = size(draft, id);
    graph.setNode(`#${id}`, { width: large ? Math.max(width, nameWidth(draft, id)) : width, height });
  }
  for (const { from, to } of edges) graph.setEdge(`#${from}`, `#${to}`, {});
  // Without any way to it yet, the sink keeps room for one.
  if (!edges.length) graph.setEdge("#ROOT", `#${SINK}distances`, { minlen: 12 });
  dagre.layout(graph);
  const at = (id) => graph.node(`#${id}`);
  // Dagre knows nothing of ports, so its mirror image may cross fewer wires on their way in.
  const order = edges.slice(1).map((edge, n) => (edge.to === edges[n].to ? Math.sign(at(edge.from).x - at(edges[n].from).x) : 0));
  const side = order.reduce((sum, sign) => sum + sign, 0) < 0 ? -1 : 1;
  return Object.fromEntries(ids.map((id) => [id, [snap(side * at(id).x) - size(draft, id).width / 2, snap(at(id).y - at(id).height / 2)]]));
}
