// The answers to a page of unread images. They are saved together, and an image without one stays unread.

import { byId, cards, current, listen, move, send, show, stepBack } from "./grid.js";

// The tab remembers its answers, so that they outlast a visit to the viewer, a refusal and an undo.
const key = (card) => `answer ${byId("decision").elements.finding.value} ${card.dataset.id}`;
const answered = () => cards().filter((card) => card.dataset.state);

function draw() {
  for (const card of cards()) {
    card.dataset.state = card.querySelector(".tick").textContent = sessionStorage.getItem(key(card)) ?? "";
  }
  if (!cards().length) return;
  byId("chosen").textContent = answered().length || "";
  byId("confirm").disabled = !answered().length;
}

function mark(chosen, state) {
  for (const card of chosen) {
    if (state) sessionStorage.setItem(key(card), state);
    else sessionStorage.removeItem(key(card));
  }
  draw();
}

function answer(state) {
  mark([current()], state);
  move(1);
}

function save() {
  if (!answered().length) return;
  stepBack(cards());
  send(answered().map(({ dataset }) => [dataset.state, dataset.id]));
}

const BUTTONS = {
  present: () => answer("present"),
  absent: () => answer("absent"),
  rest() {
    mark(cards().filter((card) => !card.dataset.state), "absent");
    show();
  },
  confirm: save,
};
const KEYS = {
  y: BUTTONS.present,
  n: BUTTONS.absent,
  r: BUTTONS.rest,
  " ": () => answer(""),
  Enter: save,
  Escape: () => mark(cards(), ""),
};
const NEXT = { "": "present", present: "absent", absent: "" };

document.addEventListener("click", ({ target }) => {
  const card = target.closest("#queue li");
  if (!card) return BUTTONS[target.closest("button")?.id]?.();
  if (target.matches(".tick")) mark([card], NEXT[card.dataset.state]);
  show(cards().indexOf(card));
});

listen({ action: (name) => KEYS[name], shown: draw });
