// The viewer's page: its panes, its strip of results, its buttons and its keys.

import { drawField } from "./field.js";
import { Flicker } from "./flicker.js";
import { listen } from "./gestures.js";
import { editMasks } from "./masks.js";
import { keepRatings } from "./ratings.js";
import { Sketch, drawOutlines } from "./outlines.js";
import { Pane, fitted } from "./pane.js";
import { download, fetchPicture } from "./pictures.js";

const byId = (id) => document.getElementById(id);
const button = (name) => document.querySelector(`[data-action="${name}"]`);
const isOn = (name) => button(name)?.ariaPressed === "true";

const view = fitted();
const panes = [...document.querySelectorAll(".pane")].map((element) => new Pane(element, view));
/** The pane of the query or the current film, and that of the strip's image. A page may lack either. */
const [first, second] = ["first", "second"].map((id) => panes.find((pane) => pane.element.id === id));
const results = [...document.querySelectorAll("#strip a")];
const flicker = button("flicker") && new Flicker(panes, button("flicker"), (pane) => viewer.activate(pane));
const ratings = byId("rate") && keepRatings(byId("rate"), results);
let active, position, waiting;

const viewer = {
  activate(pane) {
    active = pane;
    for (const each of panes) each.element.classList.toggle("active", each === pane);
  },
  step: results.length ? (by) => open(next(by)) : null,
  /** While two films lie on each other, a change of the window is meant for both. */
  windowed: (pane = active) => (flicker?.on ? panes : [pane]),
  move({ view, canvas }, { x = 0, y = 0, factor = 1, about }) {
    const zoom = Math.min(Math.max(view.zoom * factor, 0.25), 64);
    const fixed = about ? { x: about.x - canvas.clientWidth / 2, y: about.y - canvas.clientHeight / 2 } : { x: 0, y: 0 };
    view.x = fixed.x + ((view.x - fixed.x) * zoom) / view.zoom + x;
    view.y = fixed.y + ((view.y - fixed.y) * zoom) / view.zoom + y;
    view.zoom = zoom;
    redraw();
  },
};

const redraw = () => panes.forEach((pane) => pane.redraw());

/** The index of the next result in a direction, or -1. An image beyond the result is hidden until it is opened. */
function next(by) {
  const shown = results.filter((result) => !result.hidden);
  return results.indexOf(shown[shown.indexOf(results[position]) + by]);
}

const adjust = (brighter, flatter) => viewer.windowed().forEach((pane) => pane.adjust(brighter, flatter));

/** Lays the second film on the first, if the side panel says how and the reader has not turned that off. */
function align() {
  const rows = JSON.parse(byId("alignment")?.dataset.matrix ?? "null");
  const [[a, c, e], [b, d, f]] = rows ?? [[], []];
  second.guide = rows && isOn("align") ? { pane: first, matrix: new DOMMatrix([a, b, c, d, e, f]) } : null;
  button("align").disabled = !rows;
}

function open(index) {
  const result = results[index];
  if (!result || index === position) return;
  position = index;
  result.hidden = false;
  viewer.sketch?.ended();
  button("previous").ariaDisabled = String(next(-1) < 0);
  button("next").ariaDisabled = String(next(1) < 0);
  ratings?.show(result);
  if (byId("collect")) {
    byId("collect").elements.ticked.value = result.dataset.id;
    byId("collected").replaceChildren();
  }
  for (const each of results) each.ariaCurrent = each === result ? "true" : null;
  result.scrollIntoView({ block: "nearest", inline: "nearest" });
  history.replaceState(null, "", result.href);
  second.element.querySelector(".title").replaceChildren(result.querySelector("template").content.cloneNode(true));
  second.show(result.dataset).then(() => {
    if (position === index && results[next(1)]) fetchPicture(results[next(1)].dataset.pixels);
  });
  // What is said of the last image must not stand beside this one.
  byId("about").replaceChildren();
  redraw();
  clearTimeout(waiting);
  waiting = setTimeout(() => htmx.ajax("GET", result.dataset.about, { source: "#about", target: "#about" }).catch(() => {}), 120);
}

function chooseTool(name) {
  viewer.sketch = null;
  byId("sketch-hint").textContent = "";
  for (const each of document.querySelectorAll(".draw")) each.ariaPressed = null;
  viewer.tool = byId("viewer").dataset.tool = name;
  for (const each of document.querySelectorAll("[data-tool-name]")) each.ariaPressed = String(each.dataset.toolName === name);
}

/** The side panel's findings of the image in a pane. */
const panelOf = (pane) => document.querySelector(pane === first ? ".reading:not(#about *)" : "#about .reading");

/** Lets the next drag draw a box for the finding whose button was pressed. */
function startSketch(pressed, byKeyboard) {
  if (!pressed.form.reportValidity()) return;
  viewer.sketch?.ended();
  flicker?.stop();
  const [pane, before] = [pressed.closest("#about") ? second : first, viewer.tool];
  chooseTool("outline");
  viewer.activate(pane);
  pane.element.scrollIntoView({ block: "nearest" });
  viewer.sketch = new Sketch(pressed.form, pane, () => chooseTool(before));
  pressed.ariaPressed = button("outlines").ariaPressed = "true";
  byId("sketch-hint").textContent = `Drag a box around the ${pressed.form.elements.name.value}. Esc cancels.`;
  if (byKeyboard) viewer.sketch.takeMiddle();
}

function toggle(name) {
  if (button(name)?.matches(":enabled:not([hidden])")) button(name).ariaPressed = String(!isOn(name));
  redraw();
}

/** Adds the image to the set that is named, or asks for a name. */
function collect() {
  const form = byId("collect");
  if (!form) return;
  form.closest("details").open = true;
  if (form.elements.name.value) form.requestSubmit();
  else form.elements.name.focus();
}

const ACTIONS = {
  previous: () => viewer.step?.(-1),
  next: () => viewer.step?.(1),
  invert: () => viewer.windowed().forEach((pane) => (pane.inverted = !pane.inverted)),
  flicker: () => flicker?.press(),
  apart: () => flicker.stop(),
  align() {
    toggle("align");
    if (button("align")) align();
  },
  left: () => active.orient(new DOMMatrix().rotate(-90)),
  right: () => active.orient(new DOMMatrix().rotate(90)),
  mirror: () => active.orient(new DOMMatrix().flipX()),
  flip: () => active.orient(new DOMMatrix().flipY()),
  fit: () => Object.assign(active.view, fitted()),
  actual: () => active.picture && viewer.move(active, { factor: 1 / (active.scale * devicePixelRatio) }),
  reset() {
    for (const pane of panes) {
      Object.assign(pane.view, fitted());
      pane.resetWindow();
      pane.resetOrientation();
    }
  },
  link() {
    if (!button("link")) return;
    toggle("link");
    for (const pane of panes) pane.view = isOn("link") ? active.view : { ...pane.view };
  },
  field: () => toggle("field"),
  outlines: () => toggle("outlines"),
  boxes() {
    toggle("boxes");
    for (const pane of panes) pane.boxHidden = !isOn("boxes");
  },
};

const KEYS = {
  ArrowLeft: ACTIONS.previous,
  ArrowUp: ACTIONS.previous,
  ArrowRight: ACTIONS.next,
  ArrowDown: ACTIONS.next,
  Home: () => open(0),
  End: () => open(results.findLastIndex((result) => !result.hidden)),
  Escape() {
    if (viewer.sketch) viewer.sketch.ended();
    else if (flicker?.on) flicker.stop();
    else byId("back").click();
  },
  "+": () => viewer.move(active, { factor: 1.25 }),
  "-": () => viewer.move(active, { factor: 0.8 }),
  "=": ACTIONS.fit,
  " ": ACTIONS.reset,
  1: ACTIONS.actual,
  ".": () => adjust(0.05, 0),
  ",": () => adjust(-0.05, 0),
  "]": () => adjust(0, 0.15),
  "[": () => adjust(0, -0.15),
  i: ACTIONS.invert,
  l: ACTIONS.left,
  r: ACTIONS.right,
  h: ACTIONS.mirror,
  v: ACTIONS.flip,
  k: ACTIONS.link,
  d: ACTIONS.field,
  b: ACTIONS.boxes,
  o: ACTIONS.outlines,
  f: ACTIONS.flicker,
  g: ACTIONS.align,
  a: () => ratings?.rate(1),
  u: () => ratings?.rate(-1),
  c: collect,
  w: () => chooseTool("window"),
  p: () => chooseTool("pan"),
  z: () => chooseTool("zoom"),
  x: () => viewer.activate(panes.find((pane) => pane !== active) ?? active),
};
const PANS = { ArrowLeft: { x: 40 }, ArrowRight: { x: -40 }, ArrowUp: { y: 40 }, ArrowDown: { y: -40 } };

document.addEventListener("keydown", (event) => {
  const { target } = event;
  // Caps Lock and Shift make no difference to a letter.
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const chord = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
  const typing = target.matches("textarea, select, input:not([type=range], [type=checkbox], [type=file])");
  if (typing && key === "Escape") target.blur();
  const sliding = target.matches("[type=range]") && /^(Arrow|Home|End)/.test(key);
  if (chord || typing || sliding || (key === " " && target.matches("button, summary, input"))) return;
  const action = event.shiftKey && PANS[key] ? () => viewer.move(active, PANS[key]) : KEYS[key];
  if (!action) return;
  event.preventDefault();
  action();
  redraw();
});

document.addEventListener("click", (event) => {
  const pressed = event.target.closest(".toolbar button");
  if (pressed) {
    if (pressed.dataset.toolName) chooseTool(pressed.dataset.toolName);
    else ACTIONS[pressed.dataset.action]();
    // After a click, Space should reset the view and not press the button again.
    if (event.detail) pressed.blur();
    redraw();
  }
  if (event.target.matches(".draw")) startSketch(event.target, !event.detail);
  const id = event.target.closest("a[data-id]")?.dataset.id;
  const index = results.findIndex((result) => result.dataset.id === id);
  if (index < 0 || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  open(index);
});

byId("again")?.addEventListener("change", async ({ currentTarget: form, target }) => {
  form.ariaBusy = "true";
  const picture = await download(form.action, { method: "POST", body: new FormData(form) }).catch(() => null);
  form.ariaBusy = null;
  form.querySelector("[role=alert]").hidden = Boolean(picture);
  form.hidden = Boolean(picture);
  first.picture = picture ?? first.picture;
  target.blur();
  redraw();
});

byId("about")?.addEventListener("htmx:beforeSwap", ({ detail }) => {
  // The reader may have moved on while this answer was on its way.
  if (detail.target === byId("about") && detail.requestConfig.path !== results[position].dataset.about) detail.shouldSwap = false;
});
document.addEventListener("htmx:afterSwap", () => {
  if (button("align")) align();
  if (button("field")) button("field").hidden = !byId("field");
  if (viewer.sketch && !viewer.sketch.form.isConnected) viewer.sketch.ended();
  const stated = second && panelOf(second)?.querySelectorAll("a.finding");
  if (stated) results[position].querySelector(".named").textContent = [...stated].map((link) => link.textContent).join(", ");
  redraw();
});

document.addEventListener("pane:shown", redraw);
// The keys should go on working once the set is named.
byId("collect")?.addEventListener("submit", () => document.activeElement.blur());

for (const pane of panes) {
  listen(pane, viewer);
  pane.overlays.push((context, matrix) => {
    if (isOn("outlines")) drawOutlines(panelOf(pane), context, matrix);
    if (viewer.sketch?.pane === pane) viewer.sketch.draw(context, matrix);
  });
}
viewer.activate(panes.at(-1));
first?.show(first.element.dataset);
if (results.length) {
  first?.overlays.push((context, matrix) => {
    if (isOn("field") && byId("field")) drawField(JSON.parse(byId("field").dataset.field), context, matrix);
  });
  open(Math.max(results.findIndex((result) => result.ariaCurrent), 0));
}
if (byId("masks")) viewer.drawBox = editMasks(byId("masks"), first);
chooseTool(byId("masks") ? "mask" : "window");
