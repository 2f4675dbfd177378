// The viewer's page: its panes, its strip of results, its buttons and its keys.

import { drawField } from "./field.js";
import { listen } from "./gestures.js";
import { editMasks } from "./masks.js";
import { Sketch, drawOutlines } from "./outlines.js";
import { Pane, fitted } from "./pane.js";
import { download, fetchPicture } from "./pictures.js";

const byId = (id) => document.getElementById(id);
const button = (name) => document.querySelector(`[data-action="${name}"]`);
const isOn = (name) => button(name)?.ariaPressed === "true";

const view = fitted();
const panes = [...document.querySelectorAll(".pane")].map((element) => new Pane(element, view));
const results = [...document.querySelectorAll("#strip a")];
let active, position, waiting;

const viewer = {
  activate(pane) {
    active = pane;
    for (const each of panes) each.element.classList.toggle("active", each === pane);
  },
  step: results.length ? (by) => open(position + by) : null,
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

function open(index) {
  const result = results[index];
  if (!result || index === position) return;
  position = index;
  viewer.sketch?.ended();
  for (const each of results) each.ariaCurrent = each === result ? "true" : null;
  result.scrollIntoView({ block: "nearest", inline: "nearest" });
  history.replaceState(null, "", result.href);
  panes[1].element.querySelector(".title").replaceChildren(result.querySelector("template").content.cloneNode(true));
  panes[1].show(result.dataset).then(() => {
    if (position === index && results[index + 1]) fetchPicture(results[index + 1].dataset.pixels);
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
const panelOf = (pane) => document.querySelector(pane === panes[0] ? ".reading:not(#about *)" : "#about .reading");

/** Lets the next drag draw a box for the finding whose button was pressed. */
function startSketch(pressed, byKeyboard) {
  if (!pressed.form.reportValidity()) return;
  viewer.sketch?.ended();
  const [pane, before] = [panes[pressed.closest("#about") ? 1 : 0], viewer.tool];
  chooseTool("outline");
  viewer.activate(pane);
  pane.element.scrollIntoView({ block: "nearest" });
  viewer.sketch = new Sketch(pressed.form, pane, () => chooseTool(before));
  pressed.ariaPressed = button("outlines").ariaPressed = "true";
  byId("sketch-hint").textContent = `Drag a box around the ${pressed.form.elements.name.value}. Esc cancels.`;
  if (byKeyboard) viewer.sketch.takeMiddle();
}

function toggle(name) {
  if (button(name)) button(name).ariaPressed = String(!isOn(name));
  redraw();
}

const ACTIONS = {
  invert: () => (active.inverted = !active.inverted),
  left: () => active.orient(new DOMMatrix().rotate(-90)),
  right: () => active.orient(new DOMMatrix().rotate(90)),
  mirror: () => active.orient(new DOMMatrix().flipX()),
  flip: () => active.orient(new DOMMatrix().flipY()),
  fit: () => Object.assign(active.view, fitted()),
  actual: () => active.picture && viewer.move(active, { factor: 1 / (active.scale * devicePixelRatio) }),
  reset() {
    for (const pane of panes) {
      Object.assign(pane.view, fitted());
      pane.reset();
    }
  },
  link() {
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
  ArrowLeft: () => viewer.step?.(-1),
  ArrowUp: () => viewer.step?.(-1),
  ArrowRight: () => viewer.step?.(1),
  ArrowDown: () => viewer.step?.(1),
  Home: () => open(0),
  End: () => open(results.length - 1),
  Escape: () => (viewer.sketch ? viewer.sketch.ended() : byId("back").click()),
  "+": () => viewer.move(active, { factor: 1.25 }),
  "-": () => viewer.move(active, { factor: 0.8 }),
  "=": ACTIONS.fit,
  " ": ACTIONS.reset,
  1: ACTIONS.actual,
  ".": () => active.adjust(0.05, 0),
  ",": () => active.adjust(-0.05, 0),
  "]": () => active.adjust(0, 0.15),
  "[": () => active.adjust(0, -0.15),
  i: ACTIONS.invert,
  l: ACTIONS.left,
  r: ACTIONS.right,
  h: ACTIONS.mirror,
  v: ACTIONS.flip,
  k: ACTIONS.link,
  d: ACTIONS.field,
  b: ACTIONS.boxes,
  o: ACTIONS.outlines,
  w: () => chooseTool("window"),
  p: () => chooseTool("pan"),
  z: () => chooseTool("zoom"),
  x: () => viewer.activate(panes.find((pane) => pane !== active) ?? active),
};
const PANS = { ArrowLeft: { x: 40 }, ArrowRight: { x: -40 }, ArrowUp: { y: 40 }, ArrowDown: { y: -40 } };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const chord = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
  if (chord || target.matches("input, textarea") || (key === " " && target.matches("button, summary"))) return;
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
  panes[0].picture = picture ?? panes[0].picture;
  target.blur();
  redraw();
});

byId("about")?.addEventListener("htmx:beforeSwap", ({ detail }) => {
  // The reader may have moved on while this answer was on its way.
  if (detail.target === byId("about") && detail.requestConfig.path !== results[position].dataset.about) detail.shouldSwap = false;
});
document.addEventListener("htmx:afterSwap", () => {
  if (viewer.sketch && !viewer.sketch.form.isConnected) viewer.sketch.ended();
  const stated = panelOf(panes[1])?.querySelectorAll("a.finding");
  if (stated) results[position].querySelector(".named").textContent = [...stated].map((link) => link.textContent).join(", ");
  redraw();
});

for (const pane of panes) {
  listen(pane, viewer);
  pane.overlays.push((context, matrix) => {
    if (isOn("outlines")) drawOutlines(panelOf(pane), context, matrix);
    if (viewer.sketch?.pane === pane) viewer.sketch.draw(context, matrix);
  });
}
viewer.activate(panes.at(-1));
panes[0].show(panes[0].element.dataset);
if (results.length) {
  panes[0].overlays.push((context, matrix) => {
    if (isOn("field") && byId("field")) drawField(JSON.parse(byId("field").dataset.field), context, matrix);
  });
  open(Math.max(results.findIndex((result) => result.ariaCurrent), 0));
}
if (byId("masks")) viewer.drawBox = editMasks(byId("masks"), panes[0]);
chooseTool(byId("masks") ? "mask" : "window");
