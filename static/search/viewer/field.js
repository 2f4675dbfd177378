// Draws how the query is bent to fit a neighbour, as a thin grid over the whole film. Coloured patches
// and arrows are how findings are marked, so it has neither.

const CAPTION = ["Match grid: bright where the two films fit.", "It marks no finding."];

/** `whole` takes fractions of the picture to the canvas. */
export function drawField({ uncapped: residuals, shifts, ceiling, box: [left, top, right, bottom] }, context, whole) {
  const matrix = whole.translate(left, top).scale(right - left, bottom - top);
  const [rows, columns] = [residuals.length, residuals[0].length];

  /** A knot stands for 2 x 2 pixels, as single ones would make a thicket. */
  function knot(row, column) {
    const cells = [row, Math.min(row + 1, rows - 1)].flatMap((r) => [column, Math.min(column + 1, columns - 1)].map((c) => [r, c]));
    const mean = (value) => cells.reduce((sum, cell) => sum + value(...cell), 0) / cells.length;
    const [y, x] = [0, 1].map((axis) => mean((r, c) => [r, c][axis] + 0.5 + shifts[r][c][axis]));
    return { at: matrix.transformPoint({ x: x / columns, y: y / rows }), fit: 1 - Math.min(mean((r, c) => residuals[r][c]) / ceiling, 1) };
  }

  function join(from, to) {
    const line = new Path2D(`M${from.at.x} ${from.at.y}L${to.at.x} ${to.at.y}`);
    const opacity = 0.15 + 0.8 * ((from.fit + to.fit) / 2) ** 2;
    Object.assign(context, { strokeStyle: `rgb(70 170 255 / ${opacity})`, lineWidth: 1.3 * devicePixelRatio }).stroke(line);
  }

  for (let row = 0; row < rows; row += 2) {
    for (let column = 0; column < columns; column += 2) {
      if (column + 2 < columns) join(knot(row, column), knot(row, column + 2));
      if (row + 2 < rows) join(knot(row, column), knot(row + 2, column));
    }
  }
  // The caption is on the canvas, so that a copy of the picture has it too.
  context.save();
  Object.assign(context, { font: `${14 * devicePixelRatio}px sans-serif`, textAlign: "center", fillStyle: "#cfe9ff", strokeStyle: "#000", lineWidth: 4 * devicePixelRatio, lineJoin: "round" });
  CAPTION.forEach((line, number) => {
    const place = [line, context.canvas.width / 2, context.canvas.height - (72 - 18 * number) * devicePixelRatio];
    context.strokeText(...place);
    context.fillText(...place);
  });
  context.restore();
}
