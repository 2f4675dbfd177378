// The label queue's mouse and keys. A decision goes to the selected images, or else the current one.

import { byId, cards, current, listen, send, show, stepBack } from "./grid.js";

const selected = () => cards().filter((card) => card.ariaSelected === "true");

function select(chosen, on) {
  for (const card of chosen) card.ariaSelected = String(on);
  byId("chosen").textContent = selected().length || "";
}

/** Without `labels`, each image gets its own suggestion; one that has none is passed over. */
function decide(labels) {
  const chosen = selected().length ? selected() : [current()];
  const decided = chosen.filter((card) => labels || card.dataset.labels);
  if (!decided.length) return byId("other").focus();
  stepBack(decided);
  send(decided.flatMap(({ dataset }) => [["image", dataset.id], [`labels-${dataset.id}`, labels || dataset.labels]]));
}

const toggle = (card) => select([card], card.ariaSelected !== "true");

const KEYS = {
  " ": () => toggle(current()),
  Enter: () => decide(),
  Escape: () => select(cards(), false),
  a: () => byId("select-all").click(),
  c: () => byId("other").focus(),
};

document.addEventListener("keydown", ({ key, target }) => {
  if (target.id === "other" && key === "Escape") show();
});

document.addEventListener("click", ({ target, shiftKey }) => {
  const card = target.closest("#queue li");
  const button = target.closest("button");
  if (card) {
    const [index, position] = [card, current()].map((each) => cards().indexOf(each));
    if (shiftKey) select(cards().slice(Math.min(index, position), Math.max(index, position) + 1), true);
    else if (target.matches(".tick")) toggle(card);
    show(index);
  } else if (button?.matches(".suggestion")) decide(button.value);
  else if (button?.id === "confirm") decide();
  else if (button?.id === "select-all") select(cards(), selected().length < cards().length);
});

document.addEventListener("submit", (event) => {
  if (event.target.id !== "correction") return;
  event.preventDefault();
  const typed = byId("other").value.trim();
  if (typed) decide(typed);
});

listen({
  action(key) {
    const suggestion = byId("suggestions").children[key - 1];
    return suggestion ? () => suggestion.click() : KEYS[key];
  },
  shown: (card) => byId("suggestions").replaceChildren(card.querySelector("template").content.cloneNode(true)),
});
