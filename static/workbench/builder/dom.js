// Helpers that make elements. Text is always set as text.
export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function options(values, chosen) {
  return values.map((value) => new Option(value, value, false, String(value) === String(chosen)));
}

/** Whether a method's parameter can have this value. */
export function accepts({ type, choices, low, high }, value) {
  if (choices.length) return choices.map(String).includes(String(value));
  if (type === "bool" || type === "str") return typeof value === { bool: "boolean", str: "string" }[type];
  return typeof value === "number" && (type === "float" || Number.isInteger(value)) && value >= (low ?? -Infinity) && value <= (high ?? Infinity);
}

/**
 * A labelled field for a method's parameter. `changed` also gets a value that is out of range, so
 * that the network is what the screen shows, and the server's check reports it.
 */
export function parameterField(parameter, label, value, changed) {
  const { type, choices, low, high } = parameter;
  const numeric = type === "int" || type === "float";
  let field;
  if (choices.length) field = make("select", {}, ...options(choices, value));
  else if (type === "bool") field = make("input", { type: "checkbox", role: "switch", checked: value });
  else if (numeric) field = make("input", { type: "number", value, required: true, min: low ?? "", max: high ?? "", step: type === "int" ? 1 : "any" });
  else field = make("input", { value });
  field.name = label;
  field.addEventListener("change", () => {
    changed(type === "bool" ? field.checked : numeric && field.value ? Number(field.value) : field.value);
  });
  const range = high === null ? [] : [make("small", { className: "muted" }, `${low.toLocaleString("en")} to ${high.toLocaleString("en")}`)];
  return make("label", {}, make("span", {}, label, " ", ...range), field);
}
