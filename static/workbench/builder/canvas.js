// Draws a draft, and turns the pointer's gestures into its edits.
import { GRID, connector, linkCell, nodeCell, snap } from "./shapes.js";

const [SMALLEST, LARGEST] = [0.2, 2];
const MARGIN = 12;
/** Below this scale the nodes show only their names, in larger letters. */
const OVERVIEW = 0.7;
/** The room at the sides: the buttons on the left, and names that are wider than their nodes. */
const [LEFT, RIGHT] = [90, 30];
const SNAP_RADIUS = 16;

// The paper's own <style> element would break the content security policy.
const Paper = joint.dia.Paper.extend({ stylesheet: "" });

/** A link that is being drawn, from either of its ends, as an edge of the draft. */
function edgeOf(one, other) {
  const [from, to] = one.port === ":out" ? [one, other] : [other, one];
  return from.port === ":out" && to.port && to.port !== ":out" ? { from: from.id, to: to.id, port: to.port } : null;
}

const endAt = (view, magnet) => ({ id: view.model.id, port: magnet && view.findAttribute("port", magnet) });

export class Canvas {
  #graph = new joint.dia.Graph();

  /** `select` gets an id, an edge or null; `refuse` gets the reason for a refused connection. */
  constructor(element, draft, { select, refuse }) {
    Object.assign(this, { element, draft, refuse });
    this.paper = new Paper({
      el: element,
      model: this.#graph,
      width: "100%",
      height: "100%",
      gridSize: GRID,
      clickThreshold: 4,
      preventDefaultBlankAction: false,
      markAvailable: true,
      snapLinks: { radius: SNAP_RADIUS },
      highlighting: { connecting: false, magnetAvailability: { name: "addClass", options: { className: "available" } }, elementAvailability: false },
      interactive: { linkMove: false, labelMove: false },
      defaultConnector: connector,
      defaultConnectionPoint: { name: "anchor" },
      defaultLink: (view, magnet) => linkCell(this.#portAt(endAt(view, magnet))),
      validateConnection: (view, magnet, otherView, otherMagnet) => !this.#refusal(endAt(view, magnet), endAt(otherView, otherMagnet)),
    });
    this.paper.on({
      "element:pointerdown": ({ model }) => this.focus(model.id),
      "element:pointerdblclick": ({ model }) => this.reveal(model.id),
      "element:pointerup": ({ model }) => model.graph && draft.move(model.id, [model.position().x, model.position().y]),
      "link:pointerclick": ({ model }) => model.has("edge") && select(model.get("edge")),
      "link:pointerup": ({ model }, event) => model.has("edge") || this.#dropped(model, event),
      scale: (scale) => {
        element.classList.toggle("afar", scale < OVERVIEW);
        element.style.setProperty("--scale", scale);
      },
      "blank:pointerclick": () => select(null),
      "blank:pointerdown": (event) => (event.data = { x: event.clientX, y: event.clientY, ...this.paper.translate() }),
      "blank:pointermove": ({ data, clientX, clientY }) => this.paper.translate(data.tx + clientX - data.x, data.ty + clientY - data.y),
    });
    element.addEventListener("focusin", ({ target }) => {
      const view = this.paper.findView(target);
      if (view) select(view.model.id);
    });
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 500), this.paper.clientToLocalPoint(event.clientX, event.clientY));
    });
  }

  #portAt({ id, port }) {
    return port === ":out" ? this.draft.output(id) : this.draft.kind(id).inputs.find(({ name }) => name === port);
  }

  #refusal(one, other) {
    const edge = edgeOf(one, other);
    return edge ? this.draft.refusal(edge.from, edge.to, edge.port) : "Connect an output, below a node, to an input, above one.";
  }

  #dropped(link, { clientX, clientY }) {
    const [start, end] = [link.source(), link.target()];
    link.remove();
    const target = end.id ? end : this.#portUnder(start, clientX, clientY);
    if (!target) return;
    const reason = this.#refusal(start, target);
    if (reason) return this.refuse(reason);
    const { from, to, port } = edgeOf(start, target);
    this.draft.connect(from, to, port);
  }

  /** The port that a drop means. On a node's body that is the first one that fits, and is free. */
  #portUnder(start, x, y) {
    const under = document.elementFromPoint(x, y);
    const view = under && this.element.contains(under) && this.paper.findView(under);
    if (!view || !view.model.isElement() || view.model.id === start.id) return null;
    const { id, port } = endAt(view, under);
    if (port) return { id, port };
    const ports = view.model.getGroupPorts(start.port === ":out" ? "in" : "out").map((each) => ({ id, port: each.id }));
    const fitting = ports.filter((each) => !this.#refusal(start, each));
    return fitting.find((each) => each.port === ":out" || !this.draft.source(id, each.port)) ?? fitting[0] ?? ports[0];
  }

  draw() {
    const links = this.draft.edges.map((edge) => {
      const [source, target] = [{ id: edge.from, port: ":out" }, { id: edge.to, port: edge.port }];
      return linkCell(this.draft.output(edge.from), { id: `${edge.to}/${edge.port}`, source, target, edge });
    });
    // The stacking order is also the order of Tab.
    const nodes = this.draft.ids.map((id, z) => nodeCell(this.draft, id).set({ z }));
    this.#graph.syncCells([...nodes, ...links], { remove: true });
  }

  /** Gives a class to the nodes and connections whose id or edge passes the test. */
  mark(name, test) {
    for (const cell of this.#graph.getCells()) {
      cell.findView(this.paper).el.classList.toggle(name, test(cell.get("edge") ?? cell.id));
    }
  }

  focus(id) {
    // Leaving a field commits its edit, which may rename this very node.
    document.activeElement.blur();
    const cell = this.#graph.getCell(id);
    if (!cell) return;
    if (!this.paper.getArea().intersect(cell.getBBox())) this.fit();
    cell.findView(this.paper).el.focus({ preventScroll: true });
  }

  /** Selects a node, and brings it to the middle at a size at which its ports can be read. */
  reveal(id) {
    const cell = this.#graph.getCell(id);
    if (cell && this.paper.scale().sx < OVERVIEW) {
      const { width, height } = this.paper.getComputedSize();
      const { x, y } = cell.getBBox().center();
      this.paper.scale(1);
      this.paper.translate(width / 2 - x, height / 2 - y);
    }
    this.focus(id);
  }

  fit() {
    const { width, height } = this.paper.getComputedSize();
    const box = this.#graph.getBBox();
    const scale = Math.max(SMALLEST, Math.min(1.15, (width - LEFT - RIGHT) / box.width, (height - 3 * MARGIN) / box.height));
    this.paper.scale(scale);
    this.paper.translate((width + LEFT - RIGHT) / 2 - box.center().x * scale, (height - MARGIN) / 2 - box.center().y * scale);
  }

  zoom(factor, centre = this.paper.getArea().center()) {
    this.paper.scaleUniformAtPoint(Math.min(LARGEST, Math.max(SMALLEST, this.paper.scale().sx * factor)), centre);
  }

  /** The position for a node that is dropped at a point of the window. */
  positionAt(clientX, clientY) {
    const { x, y } = this.paper.clientToLocalPoint(clientX, clientY);
    return [snap(x - 60), snap(y - 30)];
  }

  /** The first free position below a node, or else beside that. */
  positionBelow(id) {
    const above = this.#graph.getCell(id).getBBox();
    const room = new joint.g.Rect(above.center().x - 60, above.y + above.height + 40, 200, 60);
    while (this.#graph.findElementsInArea(room.clone().inflate(GRID)).length) room.x += 4 * GRID;
    return [snap(room.x), snap(room.y)];
  }
}
