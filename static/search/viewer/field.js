// Draws the distortion model's field over the query. `whole` takes fractions of the picture to the canvas.

export function drawField({ uncapped: residuals, shifts, ceiling, box: [left, top, right, bottom] }, context, whole) {
  const matrix = whole.translate(left, top).scale(right - left, bottom - top);
  const [rows, columns] = [residuals.length, residuals[0].length];
  const heat = new ImageData(columns, rows);
  residuals.flat().forEach((residual, at) => {
    const level = Math.min(residual / ceiling, 1);
    heat.data.set([255, 220 - 160 * level, 0, 130 * level], 4 * at);
  });
  const layer = new OffscreenCanvas(columns, rows);
  layer.getContext("2d").putImageData(heat, 0, 0);
  context.setTransform(matrix);
  context.drawImage(layer, 0, 0, 1, 1);
  context.resetTransform();

  const place = (row, column) => matrix.transformPoint({ x: (column + 0.5) / columns, y: (row + 0.5) / rows });
  const arrows = new Path2D();
  // An arrow is up to two pixels long, so one from every pixel would be a thicket.
  for (let row = 1; row < rows; row += 2) {
    for (let column = 1; column < columns; column += 2) {
      const [down, right] = shifts[row][column];
      if (down || right) addArrow(arrows, place(row, column), place(row + down, column + right));
    }
  }
  for (const [strokeStyle, width] of [["#000a", 3], ["#6fe3ff", 1.2]]) {
    Object.assign(context, { strokeStyle, lineWidth: width * devicePixelRatio, lineCap: "round" }).stroke(arrows);
  }
}

function addArrow(path, from, to) {
  const angle = Math.atan2(to.y - from.y, to.x - from.x);
  const head = 5 * devicePixelRatio;
  path.moveTo(from.x, from.y);
  path.lineTo(to.x, to.y);
  for (const side of [-0.5, 0.5]) {
    path.moveTo(to.x, to.y);
    path.lineTo(to.x - head * Math.cos(angle + side), to.y - head * Math.sin(angle + side));
  }
}
