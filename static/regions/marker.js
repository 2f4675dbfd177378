// Drawing a box or choosing a blob fills the box field, and the box is always drawn from that field.
// Its sides are those of the picture as stored, even where the picture is shown turned.
(() => {
  const SMALLEST = 0.02;
  const fieldOf = (marker) => marker.querySelector("[name=box][required]");

  function draw(marker) {
    const [left, top, right, bottom] = fieldOf(marker).value.split(",").map(Number);
    const valid = right > left && bottom > top;
    fieldOf(marker).setCustomValidity(valid ? "" : "Drag a box over the picture, or click an outlined area.");
    const sides = { x: left, y: top, width: right - left, height: bottom - top };
    for (const [name, share] of Object.entries(sides)) {
      marker.querySelector("rect").setAttribute(name, `${valid ? 100 * share : 0}%`);
    }
  }

  function choose(element, box) {
    const field = fieldOf(element.closest(".marker"));
    field.value = box;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function fractions(svg, { clientX, clientY }) {
    const point = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
    const { width, height } = svg.viewBox.baseVal;
    return [point.x / width, point.y / height].map((share) => Math.min(Math.max(share, 0), 1));
  }

  document.addEventListener("pointerdown", (down) => {
    const svg = down.target.closest(".canvas svg");
    if (!svg || down.button) return;
    const [x, y] = fractions(svg, down);
    const blob = down.target.dataset.box;
    let dragged = false;
    svg.setPointerCapture(down.pointerId);
    svg.onpointermove = (move) => {
      const [u, v] = fractions(svg, move);
      if (Math.min(Math.abs(u - x), Math.abs(v - y)) <= SMALLEST + 0.001) return;
      dragged = true;
      const box = [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];
      choose(svg, box.map((side) => side.toFixed(3)).join());
    };
    svg.onlostpointercapture = () => {
      svg.onpointermove = null;
      if (!dragged && blob) choose(svg, blob);
    };
  });

  document.addEventListener("click", ({ target }) => {
    const named = target.closest(".marker button[data-box]");
    if (named) choose(named, named.dataset.box);
  });

  document.addEventListener("keydown", (event) => {
    if (!event.target.matches(".canvas polygon") || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    choose(event.target, event.target.dataset.box);
  });

  const drawAll = () => document.querySelectorAll(".marker").forEach(draw);
  for (const name of ["input", "drafts:changed"]) document.addEventListener(name, drawAll);
  drawAll();
})();
