// One viewport. It draws only the screen's own pixels, so a picture's size does not slow it.

import { fetchPicture, fetchPreview, isFetched } from "./pictures.js";

/** How long an image must stay before its full picture is asked for, in milliseconds. */
const LINGER = 120;

export const fitted = () => ({ zoom: 1, x: 0, y: 0 });

export class Pane {
  /** `view` is the zoom and pan, which linked panes share. */
  constructor(element, view) {
    Object.assign(this, { element, view, canvas: element.querySelector("canvas"), overlays: [], guide: null });
    this.resetWindow();
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** Shows the preview at once, and resolves when the full picture has taken its place. The window stays. */
  async show(source) {
    Object.assign(this, { source, picture: null, guide: null });
    this.resetOrientation();
    this.element.dataset.state = "loading";
    const put = (picture, state) => {
      if (this.source !== source || this.element.dataset.state === "full") return;
      this.picture = picture ?? this.picture;
      this.element.dataset.state = state;
      this.element.dispatchEvent(new Event("pane:shown", { bubbles: true }));
    };
    const preview = fetchPreview(source.preview).then((picture) => put(picture, "preview"), () => {});
    if (!isFetched(source.pixels)) await new Promise((resolve) => setTimeout(resolve, LINGER));
    if (this.source !== source) return;
    await fetchPicture(source.pixels).then((picture) => put(picture, "full"), () => preview.then(() => put(null, "failed")));
  }

  resetWindow() {
    this.contrast = { shift: 0, stretch: 1 };
    this.inverted = false;
  }

  /** A query that the search turned starts out turned. */
  resetOrientation() {
    this.orientation = new DOMMatrix().rotate(-90 * (this.turn % 4));
    this.redraw();
  }

  /** Quarter turns to the left, and 4 more for a negative. */
  get turn() {
    return Number(this.source.turn ?? 0);
  }

  /** Aligned pictures turn together. */
  orient(change) {
    const pane = this.isAligned ? this.guide.pane : this;
    pane.orientation = change.multiply(pane.orientation);
  }

  adjust(brighter, flatter) {
    this.contrast.shift -= brighter * this.contrast.stretch;
    this.contrast.stretch = Math.min(Math.max(this.contrast.stretch * Math.exp(flatter), 0.004), 16);
    this.redraw();
  }

  /** A `guide` lays this picture on another pane's. Its `matrix` takes fractions of that one to this one's. */
  get isAligned() {
    return Boolean(this.guide?.pane.picture);
  }

  /** The CSS pixels that one pixel of the picture takes. */
  get scale() {
    const { width, height } = this.picture.level(0);
    if (this.isAligned) return Math.hypot(this.matrix.a, this.matrix.b) / width;
    const size = this.orientation.transformPoint({ x: width, y: height });
    const { clientWidth, clientHeight } = this.canvas;
    return this.view.zoom * Math.min(clientWidth / Math.abs(size.x), clientHeight / Math.abs(size.y));
  }

  /** From fractions of the picture to CSS pixels. */
  get matrix() {
    if (this.isAligned) return this.guide.pane.matrix.multiply(this.guide.matrix.inverse());
    const { width, height } = this.picture.level(0);
    return new DOMMatrix()
      .translate(this.canvas.clientWidth / 2 + this.view.x, this.canvas.clientHeight / 2 + this.view.y)
      .scale(this.scale)
      .multiply(this.orientation)
      .scale(width, height)
      .translate(-0.5, -0.5);
  }

  /** Left, top, right and bottom in fractions of the picture, or null if the box lies outside it. */
  boxBetween(from, to) {
    const corners = [from, to].map((point) => this.matrix.inverse().transformPoint(point));
    const ends = [Math.min, Math.max].flatMap((pick) => ["x", "y"].map((axis) => pick(...corners.map((corner) => corner[axis]))));
    const [left, top, right, bottom] = ends.map((end) => Math.round(10000 * Math.min(Math.max(end, 0), 1)) / 10000);
    return left < right && top < bottom ? [left, top, right, bottom] : null;
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { canvas, picture } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    Object.assign(canvas, { width, height });
    if (!picture || !width || !height) return;
    const context = canvas.getContext("2d");
    const matrix = new DOMMatrix().scale(devicePixelRatio).multiply(this.matrix);
    const level = picture.level(Math.max(0, Math.floor(-Math.log2(this.scale * devicePixelRatio))));
    const toLevel = new DOMMatrix().scale(level.width, level.height).multiply(matrix.inverse());
    if (this.screen?.width !== width || this.screen.height !== height) this.screen = new ImageData(width, height);
    resample(level, toLevel, picture.colours(this.contrast, this.inverted !== this.turn >= 4), this.screen);
    context.putImageData(this.screen, 0, 0);
    for (const overlay of this.overlays) overlay(context, matrix);
    if (this.source.box && !this.boxHidden) outline(this.source, context, matrix);
    this.annotate();
  }

  annotate() {
    const { centre, width } = this.picture.windowFor(this.contrast);
    const full = this.picture.level(0);
    const state = this.element.dataset.state;
    const pending = state === "failed" ? "Preview only: the full picture cannot be loaded" : "Preview, loading…";
    const zoom = `${Math.round(100 * this.scale * devicePixelRatio)} %`;
    this.element.querySelector(".size").textContent = state === "full" ? `${full.width} × ${full.height} · ${this.picture.bits} bit · ${zoom}` : pending;
    // The turn that put a query upright is none of the aligned picture's.
    const { a, b, c, d } = this.isAligned ? this.guide.pane.orientation.rotate(90 * this.guide.pane.turn) : this.orientation;
    const turned = a * d - b * c < 0 ? "mirrored" : a < 0.5 && "rotated";
    const altered = [this.isAligned && "aligned", turned, this.inverted !== this.turn >= 4 && "inverted"];
    this.element.querySelector(".window").textContent = [...altered, `W ${Math.round(width)} L ${Math.round(centre)}`].filter(Boolean).join(" · ");
  }
}

/** `box` is "left,top,right,bottom" in fractions, which `matrix` takes to the canvas. A model's guess is dashed. */
function outline({ box, guessed }, context, matrix) {
  const [left, top, right, bottom] = box.split(",").map(Number);
  const [inFractions, onCanvas] = [new Path2D(), new Path2D()];
  inFractions.rect(left, top, right - left, bottom - top);
  onCanvas.addPath(inFractions, matrix);
  context.save();
  if (guessed) context.setLineDash([6 * devicePixelRatio, 4 * devicePixelRatio]);
  Object.assign(context, { strokeStyle: guessed ? "#c9a7ff" : "#ffc94d", lineWidth: 2 * devicePixelRatio }).stroke(onCanvas);
  context.restore();
}

/** Bilinear in the values, and only then through the window. */
function resample({ width, height, values }, { a, b, c, d, e, f }, colours, screen) {
  const out = new Uint32Array(screen.data.buffer).fill(0);
  const { width: columns, height: rows } = screen;
  for (let row = 0; row < rows; row++) {
    let x = a * 0.5 + c * (row + 0.5) + e;
    let y = b * 0.5 + d * (row + 0.5) + f;
    for (let at = row * columns, end = at + columns; at < end; at++, x += a, y += b) {
      if (x < 0 || y < 0 || x >= width || y >= height) continue;
      const u = x < 0.5 ? 0 : x - 0.5;
      const v = y < 0.5 ? 0 : y - 0.5;
      const left = u | 0;
      const top = v | 0;
      const first = top * width + left;
      const right = left + 1 < width ? 1 : 0;
      const second = top + 1 < height ? first + width : first;
      const upper = values[first] + (u - left) * (values[first + right] - values[first]);
      const lower = values[second] + (u - left) * (values[second + right] - values[second]);
      out[at] = colours[(upper + (v - top) * (lower - upper) + 0.5) | 0];
    }
  }
}
