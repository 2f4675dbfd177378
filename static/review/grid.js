// What the review queues share: a grid with one current image, which is also shown large.

export const byId = (id) => document.getElementById(id);
export const cards = () => [...document.querySelectorAll("#queue li")];
export const current = () => cards()[position];
let position = 0;
let onShown;

export function show(index = position) {
  const all = cards();
  if (!all.length) return;
  position = Math.max(0, Math.min(index, all.length - 1));
  const card = all[position];
  for (const each of all) each.tabIndex = each === card ? 0 : -1;
  card.focus();
  byId("current-link").href = card.dataset.viewer;
  byId("current-picture").src = card.querySelector("img").src;
  const large = new Image();
  large.onload = () => current() === card && (byId("current-picture").src = large.src);
  large.src = card.dataset.picture;
  onShown?.(card);
}

export const move = (step) => show(position + step);

/** Keeps the place in the queue when these cards are about to leave it. */
export function stepBack(leaving) {
  position -= leaving.filter((card) => cards().indexOf(card) < position).length;
}

export function send(fields) {
  const form = byId("decision");
  for (const input of form.querySelectorAll(".sent")) input.remove();
  for (const [name, value] of fields) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", className: "sent", name, value }));
  }
  if (fields.length) form.requestSubmit();
}

const columns = () => getComputedStyle(byId("queue")).gridTemplateColumns.split(" ").length;

const KEYS = {
  ArrowLeft: () => move(-1),
  ArrowRight: () => move(1),
  ArrowUp: () => move(-columns()),
  ArrowDown: () => move(columns()),
  v: () => byId("current-link").click(),
};

/** `action` gives the function for one of the page's own keys. `shown` is told of each current card. */
export function listen({ action, shown }) {
  onShown = shown;
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
    if (target.matches("a, button") && (key === "Enter" || key === " ")) return;
    if (key === "u") return byId("undo")?.click();
    const act = cards().length && (KEYS[key] ?? action(key));
    if (!act) return;
    event.preventDefault();
    // A key that is held down must not confirm images that nobody has seen.
    if (!event.repeat || key.startsWith("Arrow")) act();
  });
  document.addEventListener("click", ({ target }) => {
    const undo = target.closest("#undo")?.dataset;
    if (undo) send(undo.ids.split(" ").map((id) => [undo.name, id]));
  });
  document.addEventListener("htmx:afterSettle", () => show());
  show(0);
}
