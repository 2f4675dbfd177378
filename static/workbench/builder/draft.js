// The network that is being edited, with its history. Nodes, sources and sinks all have an id.
import { SINK, ends, given, lineage, methods } from "./catalogue.js";
import { accepts } from "./dom.js";

const ALWAYS = ["ROOT", `${SINK}distances`];

export class Draft extends EventTarget {
  #past = [];
  #future = [];

  constructor({ nodes, outputs }, layout) {
    super();
    Object.assign(this, structuredClone({ nodes, outputs, layout }));
  }

  get definition() {
    return { nodes: this.nodes, outputs: this.outputs };
  }

  get snapshot() {
    return JSON.stringify({ ...this.definition, layout: this.layout });
  }

  get ids() {
    const used = [...Object.values(this.outputs), ...Object.values(this.nodes).flatMap(Object.values)];
    const shown = new Set([...ALWAYS, ...used, ...Object.keys(this.layout), ...Object.keys(this.outputs).map((name) => SINK + name)]);
    const among = (group) => [...ends.keys()].filter((id) => shown.has(id) && ends.get(id).group === group);
    return [...among("Sources"), ...Object.keys(this.nodes), ...among("Sinks")];
  }

  get edges() {
    const ids = this.ids;
    const all = ids.flatMap((to) => this.kind(to).inputs.map(({ name }) => ({ from: this.source(to, name), to, port: name })));
    return all.filter(({ from }) => ids.includes(from));
  }

  kind(id) {
    const name = this.nodes[id]?.method;
    const missing = { name, group: "Features", description: "", inputs: [], parameters: [], output: { type: "array" } };
    return ends.get(id) ?? methods.get(name) ?? missing;
  }

  source(id, port) {
    return id.startsWith(SINK) ? this.outputs[id.slice(SINK.length)] : this.nodes[id][port];
  }

  /** A collector gives the type that it is fed with, which is null while it is not connected. */
  output(id) {
    const { output, inputs } = this.kind(id);
    if (output?.gather !== "references") return output;
    const feeder = this.source(id, inputs[0].name);
    return { ...output, type: feeder ? this.kind(feeder).output.type : null };
  }

  /** Why a connection is impossible, or "". The server checks these rules again, and finer ones. */
  refusal(from, to, name) {
    const port = this.kind(to).inputs.find((input) => input.name === name);
    const { type, gather } = this.output(from);
    const input = to.startsWith(SINK) ? `The sink for ${this.kind(to).name}` : `The input ${name} of ${to}`;
    const collected = gather === "references";
    if (type && !lineage(type).includes(port.type)) return `${input} takes ${port.type}, but ${from} gives ${type}.`;
    if (collected && port.gather !== "references") return `${input} cannot take collected features.`;
    if (!collected && port.gather === "references") return `${input} takes collected features. Put collect after ${from}.`;
    return this.#follows(from, to) ? `${to} would feed itself through a cycle.` : "";
  }

  #follows(id, earlier) {
    const edges = this.edges;
    const reached = new Set([id]);
    for (const each of reached) for (const { from, to } of edges) if (to === each) reached.add(from);
    return reached.has(earlier);
  }

  /** Adds a method, a source or a sink, and returns its id. */
  add(kind, position) {
    if (!kind.key && Object.keys(this.nodes).length >= given.maxNodes) {
      throw new RangeError(`A network may have ${given.maxNodes} nodes.`);
    }
    let id = kind.key ?? kind.name;
    for (let n = 2; Object.hasOwn(this.nodes, id); n++) id = `${kind.name}_${n}`;
    this.change(() => {
      if (!kind.key) this.nodes[id] = { method: kind.name };
      this.layout[id] ??= position;
    });
    return id;
  }

  connect(from, to, port) {
    this.change(() => this.#connect(from, to, port));
  }

  #connect(from, to, port) {
    const [holder, key] = to.startsWith(SINK) ? [this.outputs, to.slice(SINK.length)] : [this.nodes[to], port];
    if (from) holder[key] = from;
    else delete holder[key];
  }

  set(id, parameter, value) {
    this.change(() => (this.nodes[id][parameter] = value));
  }

  /** The methods whose output suits all that a node feeds. `ready` ones need no further input. */
  replacements(id) {
    const own = this.kind(id);
    const fed = this.edges.filter(({ from }) => from === id).map(({ to, port }) => this.kind(to).inputs.find(({ name }) => name === port));
    const suits = ({ group, output }) =>
      output.gather === (own.output.gather ?? output.gather) && (fed.length ? fed.every(({ type }) => lineage(output.type).includes(type)) : group === own.group);
    return [...methods.values()].filter((method) => method === own || suits(method)).map((method) => {
      const inputs = this.#inputsFor(id, method);
      return { method, ready: method === own || method.inputs.every((port) => inputs[port.name] || port.implied || port.optional) };
    });
  }

  /** Hands a node's sources to another method's ports: by the port's name, or else by its type. */
  #inputsFor(id, method) {
    const free = this.edges.filter(({ to }) => to === id);
    const inputs = {};
    for (const byName of [true, false]) {
      for (const port of method.inputs.filter(({ name }) => !inputs[name])) {
        const at = free.findIndex((edge) => (!byName || edge.port === port.name) && this.#fits(edge.from, port));
        if (at >= 0) inputs[port.name] = free.splice(at, 1)[0].from;
      }
    }
    return inputs;
  }

  #fits(from, port) {
    const { type, gather } = this.output(from);
    return (!type || lineage(type).includes(port.type)) && (gather === "references") === (port.gather === "references");
  }

  /** Gives a node another method. It keeps the connections and values that the new one can take. */
  swap(id, name) {
    const [node, method] = [this.nodes[id], methods.get(name)];
    const kept = method.parameters.filter((each) => accepts(each, node[each.name])).map((each) => [each.name, node[each.name]]);
    this.change(() => (this.nodes[id] = { method: name, ...this.#inputsFor(id, method), ...Object.fromEntries(kept) }));
  }

  /** Replaces everything by a `snapshot`, as one step of the history. */
  restore(snapshot) {
    this.change(() => Object.assign(this, JSON.parse(snapshot)));
  }

  move(id, position) {
    this.change(() => (this.layout[id] = position));
  }

  rename(id, name) {
    if (!/^[A-Za-z][\w-]{0,49}$/.test(name)) throw new RangeError("A name starts with a letter, and has only letters, digits, hyphens and underscores.");
    if (Object.hasOwn(this.nodes, name) || ends.has(name)) throw new RangeError(`The name ${name} is taken.`);
    const renamed = (holder) => Object.fromEntries(Object.entries(holder).map(([key, value]) => [key === id ? name : key, value]));
    this.change(() => {
      for (const { from, to, port } of this.edges) if (from === id) this.#connect(name, to, port);
      [this.nodes, this.layout] = [renamed(this.nodes), renamed(this.layout)];
    });
  }

  isRemovable(id) {
    return !ALWAYS.includes(id);
  }

  remove(id) {
    if (!this.isRemovable(id)) throw new RangeError(`Every network has ${this.kind(id).name}.`);
    this.change(() => {
      for (const { from, to, port } of this.edges) if (from === id || to === id) this.#connect(null, to, port);
      delete this.nodes[id];
      delete this.layout[id];
    });
  }

  /** Runs an edit as one step of the history. */
  change(edit) {
    const before = this.snapshot;
    edit();
    if (this.snapshot === before) return;
    this.#past.push(before);
    this.#future = [];
    this.dispatchEvent(new Event("change"));
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.snapshot);
    Object.assign(this, JSON.parse(from.pop()));
    this.dispatchEvent(new Event("change"));
  }
}
