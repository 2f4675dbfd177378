// Small makers of elements. Text is always set as text.
export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function options(values, chosen) {
  return values.map((value) => new Option(value, value, false, String(value) === String(chosen)));
}

/** A labelled field for a method's parameter. `changed` gets each new value that is valid. */
export function parameterField(parameter, label, value, changed) {
  const { type, choices, low, high } = parameter;
  const numeric = type === "int" || type === "float";
  let field;
  if (choices.length) field = make("select", {}, ...options(choices, value));
  else if (type === "bool") field = make("input", { type: "checkbox", role: "switch", checked: value });
  else if (numeric) field = make("input", { type: "number", value, required: true, min: low ?? "", max: high ?? "", step: type === "int" ? 1 : "any" });
  else field = make("input", { value });
  field.name = label;
  if (high !== null) field.title = `From ${low} to ${high}`;
  field.addEventListener("change", () => {
    if (field.reportValidity()) changed(type === "bool" ? field.checked : numeric ? Number(field.value) : field.value);
  });
  return make("label", {}, make("span", {}, label), field);
}
