// The sliders' colours and words, and the keys of a result.
(() => {
  const WORDS = ["irrelevant", "somewhat irrelevant", "not rated", "somewhat relevant", "relevant"];

  function describe(slider) {
    const rating = slider.valueAsNumber;
    slider.parentElement.dataset.rating = Math.sign(rating);
    slider.setAttribute("aria-valuetext", WORDS[2 + Math.sign(rating) * Math.ceil(2 * Math.abs(rating))]);
  }

  const describeAll = () => document.querySelectorAll(".rating").forEach(describe);
  document.addEventListener("drafts:changed", describeAll);
  describeAll();

  document.addEventListener("keydown", (event) => {
    const open = document.querySelector(".tools details[open]");
    if (event.key === "Escape" && open) {
      open.open = false;
      open.querySelector("summary").focus();
    }
    const typing = event.target.matches("textarea, input:not([type=range], [type=checkbox])");
    const key = (event.ctrlKey || event.metaKey) && !typing && event.key.toLowerCase();
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    document.getElementById(key === "y" || event.shiftKey ? "redo" : "undo")?.click();
  });

  document.getElementById("print")?.addEventListener("click", () => print());
})();
