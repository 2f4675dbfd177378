// Offers an experiment's parameters, and edits a form's text field of NAME=VALUE through them.
import { make, options } from "../workbench/builder/dom.js";

const pickers = [...document.querySelectorAll(".picker")];
const textField = (picker) => picker.querySelector(".wide input");
let known = [];
let asked = "";

/** The [key, value] pairs of a text field. Blanks beside "=", "," and ":" do not part them. */
function pairsOf(picker) {
  const text = textField(picker).value.replace(/\s*([=:])\s*/g, "$1");
  const words = "grid" in picker.dataset ? text.replace(/\s*,\s*/g, ",").split(/\s+/) : text.split(/[,\s]+/);
  return words.filter(Boolean).map((word) => [word.split("=")[0], word.split("=").slice(1).join("=")]);
}

function write(picker, pairs) {
  const field = textField(picker);
  field.value = pairs.map((pair) => pair.join("=")).join(" ");
  drafts.save(field.form);
}

/** The parameter that a key means: it is given in full, or only one parameter has that name. */
function parameterOf(key) {
  const namesakes = known.filter(({ name }) => name === key);
  return known.find((each) => each.key === key) ?? (namesakes.length === 1 ? namesakes[0] : null);
}

const choicesOf = ({ type, choices }) => (type === "bool" ? ["true", "false"] : choices.map(String));

function control(parameter, value, isGrid, changed) {
  const choices = choicesOf(parameter);
  if (choices.length && isGrid) {
    const boxes = choices.map((choice) => make("input", { type: "checkbox", value: choice, checked: value.split(",").includes(choice) }));
    const group = make("div", { role: "group" }, ...boxes.map((box) => make("label", {}, box, box.value)));
    group.onchange = () => changed(boxes.filter((box) => box.checked).map((box) => box.value).join(","));
    return group;
  }
  const { type, low, high } = parameter;
  const number = isGrid || type === "str" ? {} : { type: "number", min: low ?? "", max: high ?? "", step: type === "int" ? 1 : "any" };
  const field = choices.length ? make("select", {}, ...options(choices, value)) : make("input", { ...number, value, required: true });
  field.oninput = () => changed(field.value.replaceAll(" ", ""));
  return field;
}

function hint({ summary, value, type, choices, low, high }, isGrid) {
  // The numbers have no separator of thousands, because a comma parts a grid's values.
  const range = high === null ? "" : `; from ${low} to ${high}`;
  const numeric = !choices.length && (type === "int" || type === "float");
  return `${summary} Now ${value}${range}.${isGrid && numeric ? " List values as 1,3,5, or give first:last:step." : ""}`;
}

function draw(picker) {
  const [pairs, isGrid] = [pairsOf(picker), "grid" in picker.dataset];
  const rows = pairs.flatMap((pair) => {
    const parameter = parameterOf(pair[0]);
    const changed = (value) => {
      pair[1] = value;
      write(picker, pairs);
      load();
    };
    const remove = () => {
      write(picker, pairs.filter((each) => each !== pair));
      refresh();
    };
    const field = parameter ? control(parameter, pair[1], isGrid, changed) : make("span", {}, pair[1]);
    if (parameter) field.ariaLabel = pair[0];
    const note = make("small", { className: "muted" }, parameter ? hint(parameter, isGrid) : "not among the parameters in the list");
    return [make("strong", {}, pair[0]), field, note, make("button", { type: "button", className: "secondary outline", ariaLabel: `Remove ${pair[0]}`, onclick: remove }, "Remove")];
  });
  const controls = () => [...picker.querySelectorAll(".picked :is(input, select)")];
  const focused = controls().indexOf(document.activeElement);
  picker.querySelector(".picked").replaceChildren(...rows);
  controls()[focused]?.focus();
}

function offer(picker) {
  const groups = Map.groupBy(known, ({ node, method }) => (node === method ? node : `${node} (${method})`));
  const entry = ({ key, node, value }) => new Option(key === node ? `${node}: another method than ${value}` : `${key} = ${value}`, key);
  const listed = [...groups].map(([label, own]) => make("optgroup", { label }, ...own.map(entry)));
  picker.querySelector("select").replaceChildren(new Option("Choose…", ""), ...listed);
}

/** Asks again if the experiment or a method has changed, as these decide which parameters exist. */
async function load() {
  const { experiment, collection } = textField(pickers[0]).form.elements;
  const query = new URLSearchParams({ experiment: experiment.value, collection: collection.value });
  for (const [key, values] of pickers.flatMap(pairsOf)) {
    if (!key.includes(".")) for (const value of values.split(",")) if (/^[a-z]/i.test(value)) query.append("swap", `${key}=${value}`);
  }
  if (asked === String(query)) return;
  asked = String(query);
  const answer = await fetch(`${pickers[0].dataset.parameters}?${query}`).then((response) => response.json()).catch(() => ({}));
  if (asked !== String(query)) return;
  known = answer.parameters ?? [];
  pickers.forEach(offer);
  pickers.forEach(draw);
}

function refresh() {
  pickers.forEach(draw);
  load();
}

for (const picker of pickers) {
  const menu = picker.querySelector("select");
  menu.onchange = () => {
    const [pairs, parameter] = [pairsOf(picker), parameterOf(menu.value)];
    menu.value = "";
    if (!pairs.some(([key]) => parameterOf(key) === parameter)) write(picker, [...pairs, [parameter.key, parameter.value]]);
    refresh();
    picker.querySelector(`.picked [aria-label="${parameter.key}"]`)?.focus();
  };
  textField(picker).addEventListener("input", () => draw(picker));
  textField(picker).addEventListener("change", load);
}
if (pickers.length) {
  const { experiment, collection } = textField(pickers[0]).form.elements;
  for (const menu of [experiment, collection]) menu.addEventListener("change", load);
  load();
  addEventListener("pageshow", load);
}
