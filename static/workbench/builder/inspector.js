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

function methodField(draft, id, swap) {
  const offered = draft.replacements(id);
  const groups = [["Fits as it is", true], ["Needs other inputs", false]].flatMap(([label, wanted]) => {
    const names = offered.filter(({ ready }) => ready === wanted).map(({ method }) => method.name);
    return names.length ? [make("optgroup", { label }, ...options(names, draft.kind(id).name))] : [];
  });
  const field = make("select", { name: "method" }, ...groups);
  // A method that is no longer installed is in neither group.
  field.value = draft.kind(id).name;
  field.onchange = () => swap(field.value);
  return make("label", { className: "method" }, make("span", {}, "method"), field);
}

function nodeParts(draft, id, { rename, remove, swap }) {
  const kind = draft.kind(id);
  const name = make("input", { name: "node", value: id, autocomplete: "off", spellcheck: false });
  name.onchange = () => rename(name.value.trim());
  const fields = [
    ...kind.inputs.map((port) => inputField(draft, id, port)),
    ...kind.parameters.map((each) => parameterField(each, each.name, draft.nodes[id][each.name] ?? each.default, (value) => draft.set(id, each.name, value))),
    ...(kind.key ? [] : [make("label", {}, make("span", {}, "node name"), name)]),
  ];
  const [summary, ...rest] = kind.description.split("\n\n");
  return [
    heading(kind.key ? kind.name : id, draft.isRemovable(id) && remove),
    make("div", { className: "parameters" }, ...(kind.key ? [] : [methodField(draft, id, swap)])),
    make("p", { className: "muted" }, summary),
    make("div", { className: "parameters fields" }, ...fields),
    ...(rest.length ? [make("details", {}, make("summary", {}, `More about ${kind.name}`), ...rest.map((text) => make("p", { className: "muted" }, text)))] : []),
  ];
}

function heading(text, remove) {
  const buttons = remove ? [make("button", { className: "secondary outline", onclick: remove }, "Remove")] : [];
  return make("div", { className: "bar" }, make("h2", { className: "grow" }, text), ...buttons);
}

/** Lists the nodes by what they do, each with its method. The distances are what is changed most. */
function outline(draft, reveal) {
  const entry = (id) => make("button", { onclick: () => reveal(id) }, id, ...(id === draft.kind(id).name ? [] : [make("span", { className: "muted" }, ` ${draft.kind(id).name}`)]));
  return ["Distances", "Classifiers", "Features", "Fits"].flatMap((group) => {
    const ids = Object.keys(draft.nodes).filter((id) => draft.kind(id).group === group);
    return ids.length ? [make("h3", {}, group), ...ids.map(entry)] : [];
  });
}

export function inspect(draft, selected, actions) {
  const panel = byId("inspector");
  byId("help").hidden = Boolean(selected);
  byId("outline").replaceChildren(...outline(draft, actions.reveal));
  byId("side").scrollTop = 0;
  if (!selected) panel.replaceChildren();
  else if (selected.port) panel.replaceChildren(heading("Connection", actions.remove), make("p", {}, `From ${selected.from} to ${selected.port} of ${selected.to}.`));
  else panel.replaceChildren(...nodeParts(draft, selected, actions));
}
