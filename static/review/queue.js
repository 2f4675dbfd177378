// The review queue's mouse and keys. A decision goes to the selected images, or else the current one.

const byId = (id) => document.getElementById(id);
const cards = () => [...document.querySelectorAll("#queue li")];
const selected = () => cards().filter((card) => card.ariaSelected === "true");
let position = 0;

function show(index) {
  const all = cards();
  if (!all.length) return;
  position = Math.max(0, Math.min(index, all.length - 1));
  const card = all[position];
  for (const each of all) each.tabIndex = each === card ? 0 : -1;
  card.focus();
  byId("current-link").href = card.dataset.viewer;
  byId("suggestions").replaceChildren(card.querySelector("template").content.cloneNode(true));
  byId("current-picture").src = card.querySelector("img").src;
  const large = new Image();
  large.onload = () => cards()[position] === card && (byId("current-picture").src = large.src);
  large.src = card.dataset.picture;
}

function select(chosen, on) {
  for (const card of chosen) card.ariaSelected = String(on);
  byId("chosen").textContent = selected().length || "";
}

function send(fields) {
  const form = byId("decision");
  for (const input of form.querySelectorAll(".sent")) input.remove();
  for (const [name, value] of fields) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", className: "sent", name, value }));
  }
  if (fields.length) form.requestSubmit();
}

/** Without `labels`, each image gets its own suggestion; one that has none is passed over. */
function decide(labels) {
  const chosen = selected().length ? selected() : [cards()[position]];
  const decided = chosen.filter((card) => labels || card.dataset.labels);
  if (!decided.length) return byId("other").focus();
  position -= decided.filter((card) => cards().indexOf(card) < position).length;
  send(decided.flatMap(({ dataset }) => [["image", dataset.id], [`labels-${dataset.id}`, labels || dataset.labels]]));
}

const columns = () => getComputedStyle(byId("queue")).gridTemplateColumns.split(" ").length;
const toggle = (card) => select([card], card.ariaSelected !== "true");

const KEYS = {
  ArrowLeft: () => show(position - 1),
  ArrowRight: () => show(position + 1),
  ArrowUp: () => show(position - columns()),
  ArrowDown: () => show(position + columns()),
  " ": () => toggle(cards()[position]),
  Enter: () => decide(),
  Escape: () => select(cards(), false),
  a: () => byId("select-all").click(),
  c: () => byId("other").focus(),
  v: () => byId("current-link").click(),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.id === "other" && key === "Escape") return show(position);
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  if (target.matches("a, button") && (key === "Enter" || key === " ")) return;
  if (key === "u") return byId("undo")?.click();
  if (!cards().length) return;
  const suggestion = byId("suggestions").children[key - 1];
  const action = suggestion ? () => suggestion.click() : KEYS[key];
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not confirm images that nobody has seen.
  if (!event.repeat || key.startsWith("Arrow")) action();
});

document.addEventListener("click", ({ target, shiftKey }) => {
  const card = target.closest("#queue li");
  const button = target.closest("button");
  if (card) {
    const index = cards().indexOf(card);
    if (shiftKey) select(cards().slice(Math.min(index, position), Math.max(index, position) + 1), true);
    else if (target.matches(".tick")) toggle(card);
    show(index);
  } else if (button?.matches(".suggestion")) decide(button.value);
  else if (button?.id === "confirm") decide();
  else if (button?.id === "select-all") select(cards(), selected().length < cards().length);
  else if (button?.id === "undo") send(button.dataset.ids.split(" ").map((id) => [button.dataset.name, id]));
});

document.addEventListener("submit", (event) => {
  if (event.target.id !== "correction") return;
  event.preventDefault();
  const typed = byId("other").value.trim();
  const named = [...byId("categories").options].filter((option) => option.text.toLowerCase() === typed.toLowerCase());
  if (typed) decide(named.length === 1 ? named[0].value : typed);
});

document.addEventListener("htmx:afterSettle", () => show(position));
show(0);
