// The form of masks. Each box is a row of four percentages, which dragging on the picture fills in.

const numbers = (row) => [...row.querySelectorAll("input")].map((input) => input.value / 100);

export function editMasks(form, pane) {
  const rows = form.querySelector("tbody");
  const addRow = () => rows.appendChild(form.querySelector("template").content.firstElementChild.cloneNode(true));
  let drawn = {};

  pane.overlays.push((context, matrix) => {
    Object.assign(context, { fillStyle: "#000d", strokeStyle: "#e5b95c", lineWidth: 2 * devicePixelRatio });
    for (const [left, top, right, bottom] of [...rows.children].map(numbers)) {
      const [from, to] = [{ x: left, y: top }, { x: right, y: bottom }].map((point) => matrix.transformPoint(point));
      context.fillRect(from.x, from.y, to.x - from.x, to.y - from.y);
      context.strokeRect(from.x, from.y, to.x - from.x, to.y - from.y);
    }
  });
  form.addEventListener("input", () => pane.redraw());
  form.addEventListener("click", ({ target }) => {
    if (target.matches(".add")) addRow().querySelector("input").focus();
    if (target.matches(".remove")) target.closest("tr").remove();
    pane.redraw();
  });

  return (_, start, now) => {
    const [left, top, right, bottom] = (pane.boxBetween(start, now) ?? []).map((end) => Math.round(1000 * end) / 10);
    if (left === right || top === bottom) return;
    if (drawn.start !== start) drawn = { start, row: addRow() };
    drawn.row.querySelectorAll("input").forEach((input, side) => (input.value = [left, top, right, bottom][side]));
    pane.redraw();
  };
}
