// Mouse, pen and fingers on a pane. The buttons are OHIF's: left for the tool, middle pans, right zooms.

const BUTTONS = { 1: "pan", 2: "zoom" };
/** A trackpad sends many small turns of the wheel; this many pixels make one step. */
const NOTCH = 80;

/** `viewer` has `tool`, `activate(pane)`, `step(by)`, `windowed(pane)`, `move(pane, change)`, `drawBox(pane, from, to)` and `sketch`. */
export function listen(pane, viewer) {
  const { canvas } = pane;
  const pointers = new Map();
  const place = ({ offsetX: x, offsetY: y }) => ({ x, y });
  let tool, start;
  let turned = 0;

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    viewer.activate(pane);
    pointers.set(event.pointerId, (start = place(event)));
    tool = pointers.size > 1 ? "pan" : (BUTTONS[event.button] ?? (event.shiftKey ? "pan" : viewer.tool));
  });

  canvas.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before || !pane.picture) return;
    const now = place(event);
    const [x, y] = [now.x - before.x, now.y - before.y];
    const other = [...pointers.values()].find((point) => point !== before);
    pointers.set(event.pointerId, now);
    if (other) {
      const gap = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
      const about = { x: (before.x + other.x) / 2, y: (before.y + other.y) / 2 };
      viewer.move(pane, { x: x / 2, y: y / 2, factor: gap(now) / gap(before), about });
    } else if (tool === "pan") viewer.move(pane, { x, y });
    else if (tool === "zoom") viewer.move(pane, { factor: Math.exp(y / 200), about: start });
    else if (tool === "mask") viewer.drawBox(pane, start, now);
    else if (tool === "outline") viewer.sketch?.drag(pane, start, now);
    else for (const each of viewer.windowed(pane)) each.adjust(-y / 500, x / 300);
  });

  canvas.addEventListener("pointerup", () => tool === "outline" && viewer.sketch?.save());
  canvas.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (event.ctrlKey || !viewer.step) {
      const turn = Math.min(Math.max(event.deltaY, -25), 25);
      return viewer.move(pane, { factor: Math.exp(-turn / 120), about: place(event) });
    }
    turned += event.deltaY;
    if (Math.abs(turned) < NOTCH) return;
    viewer.step(Math.sign(turned));
    turned = 0;
  }, { passive: false });
}
