// The searchable list of methods, sources and sinks.
import { ends, lineage, methods } from "./catalogue.js";
import { byId, make } from "./dom.js";

const kinds = [...methods.values(), ...ends.values()];

/** The exact name first, then names that contain the text, then descriptions that do. */
function matching(text) {
  const rank = ({ name, description }) => [name.toLowerCase() === text, name.toLowerCase().includes(text), description.toLowerCase().includes(text)].indexOf(true);
  return kinds.filter((kind) => rank(kind) >= 0).sort((a, b) => rank(a) - rank(b));
}

/** `add` gets a kind, and the drop's event if it was dragged. */
export function setUpPalette(add) {
  const [find, list, stage] = ["find", "entries", "stage"].map(byId);
  let dragged;

  function entry(kind) {
    const button = make("button", { className: "type", title: kind.description, draggable: true }, kind.name);
    [button.dataset.type, button.dataset.parent = ""] = lineage((kind.output ?? kind.inputs[0]).type);
    button.onclick = () => add(kind);
    button.ondragend = () => (dragged = null);
    button.ondragstart = (event) => {
      dragged = kind;
      event.dataTransfer.setData("text/plain", kind.name);
    };
    return button;
  }

  function show() {
    const text = find.value.trim().toLowerCase();
    const found = text ? matching(text) : kinds;
    const heading = (kind, n) => (text || kind.group === found[n - 1]?.group ? [] : [make("h3", {}, kind.group)]);
    list.replaceChildren(...found.flatMap((kind, n) => [...heading(kind, n), entry(kind)]));
    if (!found.length) list.append(make("p", { className: "muted" }, "No method matches."));
  }

  find.oninput = show;
  find.onfocus = () => find.select();
  byId("palette").onkeydown = (event) => {
    const stops = [find, ...list.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === find) stops[1]?.click();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  stage.ondragover = (event) => dragged && event.preventDefault();
  stage.ondrop = (event) => {
    event.preventDefault();
    add(dragged, event);
  };
  show();
}
