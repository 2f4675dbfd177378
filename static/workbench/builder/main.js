// The builder: joins the draft to the canvas, the panels, the keyboard and the server.
import { Canvas } from "./canvas.js";
import { SINK, given } from "./catalogue.js";
import { byId, make } from "./dom.js";
import { Draft } from "./draft.js";
import { inspect } from "./inspector.js";
import { setUpPalette } from "./palette.js";
import { Saving } from "./saving.js";
import { follower, send, urls } from "./server.js";
import { GRID, tidyLayout } from "./shapes.js";

const draft = new Draft(given.definition, given.layout);
if (!draft.ids.every((id) => Object.hasOwn(draft.layout, id))) draft.layout = tidyLayout(draft);

const canvas = new Canvas(byId("canvas"), draft, { select, refuse: say });
let selected = null;
let editing = false;
let verdict = { faults: [], unused: [] };

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function say(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
}

/** Runs an edit that the draft may refuse. */
function attempt(edit) {
  try {
    edit();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    say(error.message);
  }
}

function select(thing) {
  if (same(thing, selected)) return;
  if (thing?.port || !thing) document.activeElement.blur();
  selected = thing;
  say("");
  showPanel();
  refresh();
}

function remove() {
  if (selected?.port) draft.connect(null, selected.to, selected.port);
  else if (selected) attempt(() => draft.remove(selected));
}

function rename(name) {
  attempt(() => {
    draft.rename(selected, name);
    canvas.focus(name);
  });
}

function swap(method) {
  draft.swap(selected, method);
  showPanel();
  byId("inspector").querySelector("[name=method]").focus();
}

function showPanel() {
  inspect(draft, selected, { remove, rename, swap, reveal: (id) => canvas.reveal(id) });
}

const check = follower(
  byId("verdict"),
  async (definition) => (await send(urls.check, { definition })).json(),
  (answer) => {
    verdict = answer instanceof Error ? { faults: [{ reason: answer.message }], unused: [] } : answer;
    const lines = verdict.faults.map(({ node, reason }) =>
      make("button", { className: "fault", onclick: () => canvas.reveal(node ?? `${SINK}distances`) }, node ? `${node}: ${reason}` : reason),
    );
    const unused = verdict.unused.length ? ` Not used with these parameters: ${verdict.unused.join(", ")}.` : "";
    byId("verdict").replaceChildren(...(lines.length ? lines : [make("span", { className: "sound" }, `Ready to run.${unused}`)]));
    markAll();
  },
);

const preview = follower(
  byId("preview"),
  async (question) => (await send(urls.preview, question)).text(),
  (answer) => {
    if (answer instanceof Error) byId("preview").replaceChildren(make("p", { className: "notice error" }, answer.message));
    else byId("preview").innerHTML = answer;
  },
);

function markAll() {
  canvas.mark("selected", (thing) => same(thing, selected));
  canvas.mark("touching", (thing) => Boolean(thing.port) && [thing.from, thing.to].includes(selected));
  canvas.mark("faulty", (id) => verdict.faults.some(({ node }) => node === id));
  canvas.mark("unused", (thing) => verdict.unused.includes(thing.to ?? thing));
}

function refresh() {
  markAll();
  byId("undo").disabled = !draft.canUndo;
  byId("redo").disabled = !draft.canRedo;
  check(draft.definition);
  const node = selected?.from ?? (selected?.startsWith(SINK) ? draft.source(selected) : selected);
  const image = document.querySelector("[name=example]:checked")?.value;
  byId("previewer").hidden = !node;
  if (node && image) preview({ definition: draft.definition, node, image });
}

byId("inspector").addEventListener("change", () => (editing = true), { capture: true });
byId("inspector").addEventListener("change", () => (editing = false));

draft.addEventListener("change", () => {
  say("");
  if (![...draft.ids, ...draft.edges].some((thing) => same(thing, selected))) selected = null;
  canvas.draw();
  // While one of its fields is being changed the panel is right already, and must keep the focus.
  if (!selected || !editing) showPanel();
  refresh();
});

setUpPalette((kind, drop) =>
  attempt(() => {
    const above = typeof selected === "string" && !selected.startsWith(SINK) ? selected : "ROOT";
    canvas.focus(draft.add(kind, drop ? canvas.positionAt(drop.clientX, drop.clientY) : canvas.positionBelow(above)));
  }),
);

function blame({ node, message }) {
  if (node) canvas.reveal(node);
  say(message);
}

const saving = new Saving(draft, blame, () => selected);

// These links run the stored experiment, which is not what an edited page shows.
byId("uses")?.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!saving.changed || !link) return;
  event.preventDefault();
  event.stopPropagation();
  saving.open({ asExperiment: true, next: new URL(link.href), reason: "Save your changes first. Only a saved experiment can be run." });
});

function tidy() {
  draft.change(() => (draft.layout = tidyLayout(draft)));
  canvas.fit();
}

function nudge(right, down) {
  if (typeof selected !== "string") return;
  const [x, y] = draft.layout[selected];
  draft.move(selected, [x + right * GRID, y + down * GRID]);
}

const buttons = {
  undo: () => draft.undo(),
  redo: () => draft.redo(),
  tidy,
  fit: () => canvas.fit(),
  "zoom-in": () => canvas.zoom(1.2),
  "zoom-out": () => canvas.zoom(1 / 1.2),
  discard: () => saving.discard(),
  export: () => saving.export(),
  copy: () => saving.open({ asExperiment: given.isExperiment, copy: true }),
  "save-network": () => saving.open({ asExperiment: false }),
  "save-experiment": () => saving.open({ asExperiment: true }),
};
for (const [id, action] of Object.entries(buttons)) byId(id)?.addEventListener("click", action);
byId("examples")?.addEventListener("change", refresh);

const anywhere = {
  "ctrl s": buttons["save-network"],
  escape: () => (typeof selected === "string" && !byId("canvas").contains(document.activeElement) ? canvas.focus(selected) : select(null)),
};
const outsideFields = {
  "ctrl z": buttons.undo,
  "ctrl shift z": buttons.redo,
  "ctrl y": buttons.redo,
  "/": () => byId("find").focus(),
  l: tidy,
  0: buttons.fit,
  "+": buttons["zoom-in"],
  "-": buttons["zoom-out"],
  delete: remove,
  backspace: remove,
};
const onNodes = {
  enter: () => byId("inspector").querySelector(".fields :is(select, input)")?.focus(),
  arrowleft: () => nudge(-1, 0),
  arrowright: () => nudge(1, 0),
  arrowup: () => nudge(0, -1),
  arrowdown: () => nudge(0, 1),
};

document.addEventListener("keydown", (event) => {
  if (byId("saving").open || event.altKey) return;
  const control = event.ctrlKey || event.metaKey;
  const key = (control ? (event.shiftKey ? "ctrl shift " : "ctrl ") : "") + event.key?.toLowerCase();
  const typing = event.target.matches("input, select");
  const action = anywhere[key] ?? (typing ? null : outsideFields[key]) ?? (byId("canvas").contains(event.target) ? onNodes[key] : null);
  if (!action) return;
  event.preventDefault();
  action();
});

// Only a new width counts: a tablet's keyboard changes the height, and must not undo a zoom.
let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) canvas.fit();
  width = innerWidth;
});

canvas.draw();
const resumed = saving.resume();
canvas.fit();
showPanel();
refresh();
if (typeof resumed === "string") canvas.focus(resumed);
if (location.hash === "#copy") {
  history.replaceState(null, "", location.pathname + location.search);
  buttons.copy();
}
