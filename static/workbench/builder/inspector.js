// The panel for what is selected: a node's name, inputs and parameters, or a connection.
import { byId, make, options, parameterField } from "./dom.js";

function inputField(draft, id, port) {
  const current = draft.source(id, port.name);
  const fitting = draft.ids.filter((from) => from === current || (draft.kind(from).output && !draft.refusal(from, id, port.name)));
  const none = new Option(port.implied ? `(${port.implied})` : "(not connected)", "");
  const field = make("select", { name: port.name }, none, ...options(fitting, current));
  field.onchange = () => draft.connect(field.value, id, port.name);
  const title = port.when ? `${port.type}, read when ${port.when}` : port.type;
  return make("label", { title }, make("span", {}, port.name), field);
}

function nodeParts(draft, id, { rename, remove }) {
  const kind = draft.kind(id);
  const name = make("input", { name: "node", value: id, autocomplete: "off", spellcheck: false });
  name.onchange = () => rename(name.value.trim());
  const fields = [
    ...kind.inputs.map((port) => inputField(draft, id, port)),
    ...kind.parameters.map((each) => parameterField(each, each.name, draft.nodes[id][each.name] ?? each.default, (value) => draft.set(id, each.name, value))),
    ...(kind.key ? [] : [make("label", {}, make("span", {}, "node name"), name)]),
  ];
  return [
    heading(kind.name, draft.isRemovable(id) && remove),
    ...kind.description.split("\n\n").map((text) => make("p", { className: "muted" }, text)),
    make("div", { className: "parameters" }, ...fields),
  ];
}

function heading(text, remove) {
  const buttons = remove ? [make("button", { className: "secondary outline", onclick: remove }, "Remove")] : [];
  return make("div", { className: "bar" }, make("h2", { className: "grow" }, text), ...buttons);
}

export function inspect(draft, selected, actions) {
  const panel = byId("inspector");
  byId("help").hidden = Boolean(selected);
  if (!selected) panel.replaceChildren();
  else if (selected.port) panel.replaceChildren(heading("Connection", actions.remove), make("p", {}, `From ${selected.from} to ${selected.port} of ${selected.to}.`));
  else panel.replaceChildren(...nodeParts(draft, selected, actions));
}
