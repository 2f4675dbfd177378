// The outlines of findings. The side panel lists them, and saves each box that is drawn.

const COLOURS = { predicted: "#c9a7ff", proposed: "#63c995" };
const STATED = "#ff8f6b";
/** A drag of fewer CSS pixels than this is a slip, not a box. */
const SMALLEST = 4;

/** `panel` is an image's findings, and `matrix` takes fractions of its picture to the canvas. */
export function drawOutlines(panel, context, matrix) {
  for (const { dataset } of panel?.querySelectorAll("[data-points]") ?? []) {
    const points = dataset.points.split(" ").map((point) => matrix.transformPoint(new DOMPoint(...point.split(",").map(Number))));
    const colour = COLOURS[dataset.source] ?? STATED;
    stroke(points, context, colour, dataset.source in COLOURS);
    const [x, y] = ["x", "y"].map((axis) => Math.min(...points.map((point) => point[axis])));
    const place = [dataset.caption, x, Math.max(y - 5 * devicePixelRatio, y < 0 ? y : 13 * devicePixelRatio)];
    Object.assign(context, { font: `${13 * devicePixelRatio}px sans-serif`, fillStyle: colour, strokeStyle: "#000", lineWidth: 3 * devicePixelRatio });
    context.strokeText(...place);
    context.fillText(...place);
  }
}

function stroke(points, context, colour, dashed) {
  const path = new Path2D();
  for (const { x, y } of points) path.lineTo(x, y);
  path.closePath();
  context.lineJoin = "round";
  Object.assign(context, { strokeStyle: "#0009", lineWidth: 4 * devicePixelRatio }).stroke(path);
  context.setLineDash(dashed ? [6 * devicePixelRatio, 4 * devicePixelRatio] : []);
  Object.assign(context, { strokeStyle: colour, lineWidth: 2 * devicePixelRatio }).stroke(path);
  context.setLineDash([]);
}

/** One box for the finding that `form` names, on `pane`. `ended` is called when it is over. */
export class Sketch {
  constructor(form, pane, ended) {
    Object.assign(this, { form, pane, ended, box: null });
  }

  drag(pane, from, to) {
    if (pane !== this.pane) return;
    const slip = Math.min(Math.abs(to.x - from.x), Math.abs(to.y - from.y)) < SMALLEST;
    this.box = slip ? null : pane.boxBetween(from, to);
    pane.redraw();
  }

  /** For the keyboard: the middle third of what the pane shows. */
  takeMiddle() {
    const { clientWidth: width, clientHeight: height } = this.pane.canvas;
    const reach = Math.min(width, height) / 6;
    const corner = (sign) => ({ x: width / 2 + sign * reach, y: height / 2 + sign * reach });
    this.box = this.pane.picture && this.pane.boxBetween(corner(-1), corner(1));
    this.save();
  }

  draw(context, matrix) {
    if (!this.box) return;
    const [left, top, right, bottom] = this.box;
    const corners = [[left, top], [right, top], [right, bottom], [left, bottom]];
    stroke(corners.map(([x, y]) => matrix.transformPoint({ x, y })), context, STATED, true);
  }

  save() {
    if (!this.box) return;
    const field = this.form.elements.box;
    field.value = this.box.join(",");
    this.form.requestSubmit();
    field.value = "";
    this.ended();
  }
}
