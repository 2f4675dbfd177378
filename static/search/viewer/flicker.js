// Lays two panes on each other and shows them in turn, so that what has changed seems to move.

/** In milliseconds. This is well below the three flashes a second that can cause seizures. */
const DWELL = 700;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

export class Flicker {
  /** `activate` brings a pane to the front. */
  constructor(panes, button, activate) {
    Object.assign(this, { panes, button, activate, stage: panes[0].element.parentElement });
    calm.addEventListener("change", () => this.stop());
  }

  get on() {
    return this.stage.classList.contains("stacked");
  }

  /** With reduced motion nothing moves by itself: each press shows the other film. */
  press() {
    if (!this.on) this.start();
    else if (calm.matches) this.swap();
    else this.stop();
  }

  start() {
    this.show(true);
    this.activate(this.panes[1]);
    if (!calm.matches) this.timer = setInterval(() => this.swap(), DWELL);
  }

  stop() {
    clearInterval(this.timer);
    this.show(false);
  }

  swap() {
    this.activate(this.panes.find((pane) => !pane.element.matches(".active")));
  }

  show(on) {
    this.stage.classList.toggle("stacked", on);
    this.button.ariaPressed = String(on);
    this.button.textContent = on && calm.matches ? "Swap" : "Flicker";
    document.querySelector('[data-action="apart"]').hidden = !(on && calm.matches);
  }
}
